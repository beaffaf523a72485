"""Writes the table of ops at the end of docs/backends.md. `make docs` runs it."""

from pathlib import Path

from skerry.worker.backends import cpu, opencl
from skerry.worker.backends.inference import kernels as inference
from skerry.worker.backends.openvino import lowerings
from skerry.worker.backends.openvino.lowering import LOWERINGS, NEVER
from skerry.worker.graph.ir.catalog import built_in_ops, import_all
from skerry.worker.graph.kernels import kernels_on

PAGE = Path(__file__).with_name("backends.md")
MARK = "<!-- `make docs` writes the rest of this page. -->\n"


def openvino_cell(entry):
    if entry is None:
        return ""
    terms = [f"for {entry.needs.text}"] if entry.needs else []
    if entry.exact is NEVER:
        return " ".join(["only with `lower: all`,", *terms]).rstrip(",")
    if entry.exact:
        terms.append(f"exact for {entry.exact.text}")
    return f"under conditions: {'; '.join(terms)}" if terms else "yes"


def opencl_cell(kernel):
    return "" if kernel is None else "under conditions" if kernel.unless else "yes"


def table():
    import_all(cpu.__name__)
    import_all(lowerings.__name__)
    import_all(f"{opencl.__name__}.kernels")
    on_cpu, on_opencl = kernels_on("cpu"), kernels_on("opencl")
    on_runtimes = kernels_on(inference.ANY_RUNTIME)
    rows = ["| Op | `cpu` | `opencl` | `openvino` | `onnxruntime` |", "|---|---|---|---|---|"]
    rest = []
    for id, function in sorted(built_in_ops().items()):
        infers = "yes" * (id in on_runtimes)
        lowered = openvino_cell(LOWERINGS.get((id, function.op.version)))
        cells = [opencl_cell(on_opencl.get(id)), infers or lowered, infers]
        if any(cells):
            rows.append(f"| {' | '.join([f'`{id}`', 'yes' * (id in on_cpu), *cells])} |")
        elif id in on_cpu:
            rest.append(f"`{id}`")
    return "\n".join([*rows, "", f"On `cpu` alone: {', '.join(rest)}.", ""])


def page():
    written, _, _ = PAGE.read_text(encoding="utf-8").partition(MARK)
    return f"{written}{MARK}\n{table()}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
