from skerry import ops
from skerry.worker.graph.gapi.table import OLD_IDS, RULES


def test_the_table_names_only_ops_that_exist():
    assert {rule.op for rule in RULES.values()} <= set(ops.__all__)
    assert set(OLD_IDS.values()) <= set(RULES)
