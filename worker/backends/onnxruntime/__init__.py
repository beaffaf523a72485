"""Networks on ONNX Runtime."""

from skerry.worker.graph.backend import Capabilities

_JOB_OPTIONS = """
    enable_cpu_mem_arena enable_mem_pattern enable_mem_reuse execution_mode execution_order
    graph_optimization_level use_deterministic_compute optimization.enable_gelu_approximation
    session.disable_prepacking session.disable_quant_qdq session.set_denormal_as_zero
"""
_PROVIDER_JOB_OPTIONS = """
    arena_extend_strategy cudnn_conv_algo_search cudnn_conv_use_max_workspace gpu_mem_limit
    prefer_nhwc trt_fp16_enable trt_max_workspace_size use_tf32
"""

CAPABILITIES = Capabilities(
    rank=40,
    networks_on=("cpu", "opencl", "cuda"),
    providers=True,
    job_options=_JOB_OPTIONS.split(),
    provider_job_options=_PROVIDER_JOB_OPTIONS.split(),
    libraries_setting="onnxruntime_libraries",
    install="onnxruntime",
)
