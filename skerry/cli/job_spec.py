"""The job that a command line describes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.schema.job import JobSpec


def describe_job(
    path: Path,
    inputs: list[str] | None = None,
    nets: list[str] | None = None,
    device: str | None = None,
    force: bool = False,
    every: int | None = None,
    fps: float | None = None,
    decode: str | None = None,
    **for_every_network: str | None,
) -> "JobSpec":
    """The job in a file, with the command line's changes."""
    from skerry.schema.job import JobSpec

    fields = JobSpec.load(path).model_dump()
    changes = {"inputs": inputs, "device": device, "force": force, "decode": decode}
    fields |= {key: value for key, value in changes.items() if value}
    if every is not None or fps is not None:
        fields["video"] |= {"every": every, "fps": fps, "keyframes": False}
    networks: dict[str, dict[str, Any]] = fields["networks"]
    for net in nets or ():
        tag, _, model = net.partition("=")
        if not (tag and model):
            raise UsageError(f"--net takes TAG=MODEL, as in classifier=resnet18.onnx; got {net}")
        networks.setdefault(tag, {})["model"] = model
    for network in networks.values():
        network |= {key: value for key, value in for_every_network.items() if value}
    return JobSpec.parse(fields, "command line").anchored(Path.cwd())
