"""Saved graphs leave defaults out, so an op's version fixes its ports, parameters and defaults.

After adding an op, a port or a parameter, record it with `make docs`.
"""

import json
from pathlib import Path

from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.registry import find_op, upgraded

RECORD = Path(__file__).with_name("op_contracts.json")


def contract_of(op):
    ports = {f"port {index}": port.name for index, port in enumerate(op.signature.ports)}
    return ports | {name: repr(default) for name, (_, default) in op.signature.params.items()}


def current():
    ops = (function.op for function in built_in_ops().values())
    return {f"{op.id} {op.version}": contract_of(op) for op in ops}


def test_no_recorded_version_of_an_op_has_changed_and_none_is_unrecorded():
    recorded = json.loads(RECORD.read_text())

    ops = [find_op(key.split()[0], int(key.split()[1])) for key in recorded]
    found = {f"{op.id} {op.version}": contract_of(op) for op in ops}

    assert (found | current()).items() <= recorded.items()


def test_an_upgraded_version_keeps_its_ports_parameters_and_defaults():
    for key, contract in json.loads(RECORD.read_text()).items():
        id, version = key.split()[0], int(key.split()[1])
        spelt = {name: repr(value) for name, value in upgraded(id, version, {}).items()}

        assert contract.items() <= (contract_of(find_op(id, version)) | spelt).items(), key


if __name__ == "__main__":
    merged = json.loads(RECORD.read_text())
    for key, contract in current().items():
        merged[key] = contract | merged.get(key, {})  # What is on record stays.
    lines = (f"{json.dumps(key)}: {json.dumps(merged[key])}" for key in sorted(merged))
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
