"""Networks on OpenVINO, and the ops that can be lowered into its own op set."""

from importlib import import_module

from skerry.worker.graph.backend import Capabilities

_JOB_OPTIONS = """
    CPU_DENORMALS_OPTIMIZATION DYNAMIC_QUANTIZATION_GROUP_SIZE EXECUTION_MODE_HINT NUM_STREAMS
    PERFORMANCE_HINT PERFORMANCE_HINT_NUM_REQUESTS
"""

CAPABILITIES = Capabilities(
    rank=30,
    ops_on=("intel-gpu", "npu"),
    networks_on=("cpu", "opencl", "intel-gpu", "npu"),
    precisions=lambda device: import_module(f"{__name__}.device").precisions_on(device),
    quantizer=f"{__name__}.quantizing",
    job_options=_JOB_OPTIONS.split(),
    libraries_setting="openvino_extensions",
    import_ahead=(f"{__name__}.backend",),
    install="openvino",
)
