"""Pins a job's models, and holds them to an access policy: more strictly if they can carry code."""

import mmap
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from skerry._internal.files import is_file
from skerry.access.policy import AccessPolicy
from skerry.errors import JobError, ModelError, PolicyError
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.worker.backends.placement import check_job_options, format_for
from skerry.worker.models.files import is_exported_program, stamp
from skerry.worker.models.formats.onnx_contents import read_contents
from skerry.worker.models.resolving import pin

# These hold a program, or the path of one, in place of arithmetic.
OPS_WITH_CODE = {"EPContext", "PyOp", "PythonOp", "Snpe", "ATen"}


def policy_for(path: str, policy: AccessPolicy) -> AccessPolicy:
    """The limits for a file of this name."""
    return policy.for_code() if is_exported_program(path) else policy


def pinned(spec: JobSpec, *, here: bool) -> JobSpec:
    """The job with each hub model at a commit. `here` means that this machine is to run it.

    Raises:
        JobError: A model is missing or gated, or cannot be converted.
    """
    networks, device = {}, parse_device(spec.device)
    for tag, network in spec.networks.items():
        try:
            networks[tag] = pin(network, here=here, format=format_for(network, device))
        except ModelError as error:
            raise JobError(f"networks.{tag}.model: {error}") from None
    return spec.model_copy(update={"networks": networks})


def check_networks(spec: JobSpec, policy: AccessPolicy) -> dict[str, str]:
    """Check options and programs, reading no file. Returns the other models, by their field."""
    others = {}
    for tag, network in spec.networks.items():
        check_job_options(f"networks.{tag}", network)
        if not _is_local_program(network.model):
            others[f"networks.{tag}.model"] = network.model
    check_programs(spec, policy)
    return others


def check_programs(spec: JobSpec, policy: AccessPolicy) -> None:
    for tag, network in spec.networks.items():
        if _is_local_program(network.model):
            _require_code_root(tag, network.model, policy, "a .pt2 file")


def check_ops(spec: JobSpec, policy: AccessPolicy | None) -> None:
    """It reads the models, so the policy must be known to allow them."""
    for tag, network in spec.networks.items():
        if policy and (op := _op_with_code(network.model)):
            _require_code_root(tag, network.model, policy, f"its op {op}")


def _is_local_program(model: str) -> bool:
    return is_exported_program(model) and "://" not in model  # `check_location` refuses a URL.


def _require_code_root(tag: str, model: str, policy: AccessPolicy, what: str) -> None:
    if policy.for_code().refusal(model):
        raise PolicyError(
            f"networks.{tag}.model: cannot use {model}: {what} can carry code, so the model must "
            "lie in a folder that the operator has named in SKERRY_CODE_ROOTS"
        )


def _op_with_code(model: str) -> str | None:
    """An op that can carry code, if `model` is an ONNX file on this machine that has one."""
    if "://" in model or not is_file(model):
        return None
    with suppress(OSError, ValueError):  # Whoever reads it next tells what is wrong.
        return _op_in(Path(model), stamp(Path(model)))
    return None


@lru_cache(maxsize=64)
def _op_in(path: Path, version: tuple[int, ...]) -> str | None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return min(read_contents(data).ops & OPS_WITH_CODE, default=None)
