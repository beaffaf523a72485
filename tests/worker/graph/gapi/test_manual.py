"""docs/gapi.md lists what the table in the code holds."""

from skerry import ops
from skerry.worker.graph.gapi.table import OLD_IDS, RULES
from tests.support.paths import ROOT


def rows():
    groups = {}
    for id, rule in RULES.items():
        prefix, _, name = id.rpartition(".")
        groups.setdefault((prefix, rule.op), []).append(f"`{name}`")
    return [f"| `{at}` | {', '.join(names)} | `{op}` |" for (at, op), names in groups.items()]


def test_the_page_lists_each_op_of_gapi_with_ours():
    page = (ROOT / "docs" / "gapi.md").read_text(encoding="utf-8")

    table = page.partition("| Prefix | G-API | Skerry |\n|---|---|---|\n")[2].partition("\n\n")[0]

    assert table.splitlines() == rows()


def test_the_table_names_only_ops_that_exist():
    assert {rule.op for rule in RULES.values()} <= set(ops.__all__)
    assert set(OLD_IDS.values()) <= set(RULES)
