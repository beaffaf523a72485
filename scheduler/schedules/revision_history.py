"""What a schedule's revisions changed, and which of them a rollback goes to."""

import json
from collections.abc import Iterator, Sequence
from textwrap import shorten
from typing import Any

from skerry.errors import ConflictError, NotFoundError
from skerry.schema.job import file_of
from skerry.schema.schedules import Revision, ScheduleSettings
from skerry.storage.schedules import datasets

# The keys of a job that do not bear on what it computes for a file.
BESIDE_THE_RESULTS = frozenset(
    (
        *("name", "inputs", "include", "exclude", "priority", "max_failure_rate", "item_timeout"),
        *("webhook", "export", "expect"),
    )
)
_DEFAULTS = ScheduleSettings().model_dump(mode="json")


def models_of(row: Any) -> dict[str, Any]:
    """`models` and `model_digests`, of a schedule or of a revision."""
    networks = row.spec.get("job", {}).get("networks", {})
    models = {tag: each["model"] for tag, each in networks.items()}
    digests = {tag: _digest(row, model) for tag, model in models.items()}
    return {
        "models": dict(zip(models, datasets.shown(models.values()), strict=True)),
        "model_digests": {tag: digest for tag, digest in digests.items() if digest},
    }


def _digest(row: Any, path: str | None) -> str | None:
    """That of the file itself, and not of any that goes beside it."""
    stored: dict[str, str] = (row.files or {}).get(path, {})
    return stored.get(str(path).rpartition("/")[2]) or next(iter(stored.values()), None)


def records(revisions: Sequence[Any]) -> list[Revision]:
    return [
        Revision(
            number=row.number,
            changes=list(_changes(before, row)) if before else [],
            restores=row.restores,
            graph=row.graph_digest,
            created_at=row.created_at,
            **models_of(row),
        )
        for before, row in zip([None, *revisions], revisions, strict=False)
    ]


def _changes(before: Any, after: Any) -> Iterator[str]:
    old, new = _leaves(before), _leaves(after)
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            # A webhook's path is often its secret.
            how = (
                "changed"
                if key == "webhook"
                else f"{_shown(old.get(key))} -> {_shown(new.get(key))}"
            )
            yield f"{key}: {how}"


def _leaves(row: Any) -> dict[str, Any]:
    def walk(value: Any, path: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict) and not file_of(value):
            for key, inner in value.items():
                yield from walk(inner, f"{path}.{key}" if path else key)
            return
        name = file_of(value) or value
        digest = isinstance(name, str) and path != "model" and _digest(row, name)
        yield path, f"{name} ({digest[:19]})" if digest else value

    settings = {key: row.spec.get(key, default) for key, default in _DEFAULTS.items()}
    return dict(walk(settings | row.spec["job"], ""))


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return shorten(", ".join(map(_shown, value)), 200) or "none"
    if isinstance(value, str):
        return datasets.shown([value])[0]
    return "none" if value is None else json.dumps(value)


def target(revisions: Sequence[Any], number: int | None) -> Any:
    """By default each rollback goes one further back, and does not undo the one before it."""
    by_number, last = {row.number: row for row in revisions}, revisions[-1]
    if number is None:
        while last.restores:
            last = by_number[last.restores]
        if last.number == 1:
            raise ConflictError(f"{last.schedule} is as it was added, so there is no going back")
        return by_number[last.number - 1]
    if number not in by_number:
        raise NotFoundError(f"{last.schedule} has the revisions 1 to {last.number}, not {number}")
    if number == last.number:
        raise ConflictError(f"revision {number} of {last.schedule} is in force already")
    return by_number[number]


def computing_otherwise(revisions: Sequence[Any], restored: Any) -> set[int]:
    """The later revisions whose answers may differ from those that `restored` gives."""

    def essence(row: Any) -> object:
        job = {k: v for k, v in row.spec["job"].items() if k not in BESIDE_THE_RESULTS}
        chosen = [row.spec.get(key) or None for key in ("dataset", "after", "label", "where")]
        inputs = [row.spec["job"].get(key) for key in ("inputs", "include", "exclude")]
        return job, row.files, chosen, row.spec.get("min_score"), inputs

    later = (row for row in revisions if row.number > restored.number)
    return {row.number for row in later if essence(row) != essence(restored)}
