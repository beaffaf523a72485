"""The ways to run a job that are worth trying on this machine."""

from collections.abc import Collection

from skerry.scheduler.tuning.job_editing import Keys
from skerry.scheduler.tuning.report import Candidate, Choice
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec, Network
from skerry.worker.interface.tuning.offer import PRECISIONS as PRECISIONS
from skerry.worker.interface.tuning.offer import Offer


def candidates_for(spec: JobSpec, precisions: Collection[str]) -> list[Candidate]:
    """Exact f32 comes first, and what may lose more comes later."""
    offer = Offer(spec)

    def choice(network: Network, backend: str | None, precision: str) -> Choice:
        backend, precision = offer.settle(network, backend, precision)
        return Choice(backend=backend, precision=precision)

    def for_all(backend: str | None, precision: str) -> dict[str, Choice]:
        return {tag: choice(network, backend, precision) for tag, network in spec.networks.items()}

    exact = for_all(None, "f32")
    current = {tag: choice(net, None, net.precision) for tag, net in spec.networks.items()}
    ways = [exact, *(for_all(backend, "f32") for backend in offer.backends)]
    for precision in PRECISIONS[1:]:
        if precision not in offer.precisions or precision not in precisions:
            continue
        lower = for_all(offer.reducing_backend, precision)
        lower = {tag: way for tag, way in lower.items() if way.backend == offer.reducing_backend}
        if precision == "int8":  # One network may bear it, and another not.
            ways += [exact | {tag: way} for tag, way in lower.items()]
        ways.append(exact | lower)
    ways.append(current)
    # On a GPU, `fast` also lets some damage in video pass, which no sample would show.
    is_on_gpu = parse_device(spec.device).kind == "cuda"
    decodings = dict.fromkeys(("exact", spec.decode if is_on_gpu else "fast"))
    return [
        Candidate(networks=way, decode=decode, current=(way, decode) == (current, spec.decode))
        for decode in decodings
        for number, way in enumerate(ways)
        if way not in ways[:number]
    ]


def applied(spec: JobSpec, candidate: Candidate) -> JobSpec:
    networks = {
        tag: network.model_copy(update=candidate.networks[tag].model_dump())
        for tag, network in spec.networks.items()
    }
    return spec.model_copy(update={"networks": networks, "decode": candidate.decode})


def changes_between(old: Candidate, new: Candidate) -> dict[Keys, str]:
    changes: dict[Keys, str] = {("decode",): new.decode} if new.decode != old.decode else {}
    for tag, choice in new.networks.items():
        if choice != old.networks[tag]:  # `auto` would mean something else on another backend.
            changes["networks", tag, "precision"] = choice.precision
        if choice.backend != old.networks[tag].backend:
            changes["networks", tag, "backend"] = choice.backend
    return changes
