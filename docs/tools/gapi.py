"""Each op of G-API, with the op that it is read as."""

from collections import defaultdict

from docs.tools.markup import table
from skerry.worker.graph.gapi.table import RULES


def op_names():
    groups = defaultdict(list)
    for id, rule in RULES.items():
        prefix, _, name = id.rpartition(".")
        groups[prefix, rule.op].append(f"`{name}`")
    rows = [(f"`{at}`", ", ".join(names), f"`{op}`") for (at, op), names in groups.items()]
    return table(["Prefix", "G-API", "Skerry"], rows)
