"""The runtime options that a job from the API may set: those that only tune the computation.

Others load libraries, read or write files, or take cores from other jobs. The runtimes gain options
with each release, so the harmless ones are listed and the rest are refused.
"""

from collections.abc import Iterable

from skerry._internal.validation import quote
from skerry.errors import PolicyError
from skerry.schema.job import Network

_OPENVINO = """
    CPU_DENORMALS_OPTIMIZATION DYNAMIC_QUANTIZATION_GROUP_SIZE EXECUTION_MODE_HINT NUM_STREAMS
    PERFORMANCE_HINT PERFORMANCE_HINT_NUM_REQUESTS
"""
_ONNXRUNTIME = """
    enable_cpu_mem_arena enable_mem_pattern enable_mem_reuse execution_mode execution_order
    graph_optimization_level use_deterministic_compute optimization.enable_gelu_approximation
    session.disable_prepacking session.disable_quant_qdq session.set_denormal_as_zero
"""
_PROVIDERS = """
    arena_extend_strategy cudnn_conv_algo_search cudnn_conv_use_max_workspace gpu_mem_limit
    prefer_nhwc trt_fp16_enable trt_max_workspace_size use_tf32
"""


def check_job_options(field: str, network: Network) -> None:
    backend = network.backend or "onnxruntime"  # Which `providers` imply.
    allowed = {"openvino": _OPENVINO, "onnxruntime": _ONNXRUNTIME}.get(backend, "")
    _check(f"{field}.options", network.options, allowed.split())
    for provider in network.providers:
        for options in provider.values() if isinstance(provider, dict) else ():
            _check(f"{field}.providers", options, _PROVIDERS.split())


def _check(field: str, names: Iterable[str], allowed: list[str]) -> None:
    for name in names:
        if name not in allowed:
            raise PolicyError(
                f"{field}: {quote(name)} is for the operator to set, in SKERRY_RUNTIME_OPTIONS. "
                f"A job may set {', '.join(allowed) or 'no option of this backend'}"
            )
