"""From a network as a job names it to the revision that is pinned, and to a file that runs.

The families and the converter are imported only for a network that has a `part`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.models import progress
from skerry.worker.models.files import ONNX, hub_file, locate
from skerry.worker.models.hub.addresses import Address
from skerry.worker.models.hub.connection import UnreachableError
from skerry.worker.models.hub.downloads import require_available

if TYPE_CHECKING:
    from skerry.worker.models.family import Family


class Made(NamedTuple):
    """A network's files on this machine."""

    source: str  # The digest of what they were made from.
    model: Path
    vectors: Path | None = None  # Its words, encoded.

    def bind(self, network: Network) -> Network:
        changes: dict[str, Any] = {"model": str(self.model), "part": None, "words": None}
        if self.vectors:
            import numpy as np

            from skerry.worker.models.family import WORDS

            changes["constants"] = network.constants | {WORDS: np.load(self.vectors).tolist()}
        return network.model_copy(update=changes)


def needs_making(network: Network) -> bool:
    """Whether it must be downloaded or converted, as a plain file need not."""
    return network.part is not None or "://" in network.model


def pin(network: Network, *, here: bool, format: str = ONNX) -> Network:
    """The network at the hub's present revision. It reads config files, and no weights.

    `here` means that this machine is to run it. If not, it may lack the hub and PyTorch.

    Raises:
        ModelError: As `make` would.
    """
    try:
        if network.part is None:
            if "://" not in network.model:
                return network
            require_available(address := hub_file(network.model))
            return network.model_copy(update={"model": str(address)})
        from skerry.worker.models import conversion

        family = _family_of(network)
        conversion.check(family, network.part, network.words, here=here, format=format)
        return network.model_copy(update={"model": family.repository.location})
    except UnreachableError:
        if here:
            raise
        return network


def is_ready(network: Network, format: str = ONNX) -> bool:
    """Whether a repository's part can be loaded with no conversion. Any other network is."""
    if network.part is None:
        return True
    from skerry.worker.models import conversion

    return conversion.is_converted(_family_of(network), network.part, network.words, format)


def make(network: Network, format: str = ONNX) -> Made:
    """Download, convert and encode whatever is not cached. A part gets that `format`."""
    with progress.shown():
        if network.part is None:
            file = locate(network.model)
            return Made(file.digest, file.path)
        from skerry.worker.models import conversion

        family = _family_of(network)
        conversion.check(family, network.part, network.words, here=True, format=format)
        model = conversion.converted(family, network.part, format)
        vectors = conversion.encoded(family, network.words) if network.words else None
        return Made(family.repository.digest(), model, vectors)


def _family_of(network: Network) -> "Family":
    from skerry.worker.models.families import open_model

    family = open_model(network.model)
    if family.repository.named:
        raise ModelError(f"{network.model} is one file, and has no parts. Leave `part` out")
    return family


def as_file(network: Network, format: str = ONNX) -> Network:
    """The same network with no `part`: a converted file, with its words as a constant."""
    return make(network, format).bind(network) if network.part else network


def source_files(model: str) -> dict[str, Path]:
    """What a folder's parts are converted from, by name."""
    from skerry.worker.models.repository import Repository

    repository = Repository(model)
    return {name: repository.path(name) for name in repository.sources()}


def source_digest(model: str) -> str:
    """As `Made.source`, with nothing converted."""
    is_repository = "://" in model and not Address.parse(model).file
    if not (is_repository or Path(model).is_dir()):
        return locate(model).digest
    from skerry.worker.models.repository import Repository

    return Repository(model).digest()
