"""The table of which backend runs which op."""

from collections import defaultdict

from docs.tools.markup import table
from skerry.worker.backends import cpu, opencl
from skerry.worker.backends.inference import kernels as inference
from skerry.worker.backends.openvino import lowerings
from skerry.worker.backends.openvino.lowering import LOWERINGS, NEVER
from skerry.worker.graph.ir.catalog import built_in_ops, import_all
from skerry.worker.graph.kernels import kernels_on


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


def ops_by_backend():
    import_all(cpu.__name__)
    import_all(lowerings.__name__)
    import_all(f"{opencl.__name__}.kernels")
    on_cpu, on_opencl = kernels_on("cpu"), kernels_on("opencl")
    on_runtimes = kernels_on(inference.ANY_RUNTIME)
    alike = defaultdict(list)
    for id, function in sorted(built_in_ops().items()):
        infers = "yes" * (id in on_runtimes)
        lowered = openvino_cell(LOWERINGS.get((id, function.op.version)))
        cells = "yes" * (id in on_cpu), opencl_cell(on_opencl.get(id)), infers or lowered, infers
        alike[cells].append(f"`{id}`")
    rows = [(", ".join(ids), *cells) for cells, ids in alike.items()]
    return table(["Ops", "`cpu`", "`opencl`", "`openvino`", "`onnxruntime`"], rows)
