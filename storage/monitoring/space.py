"""Where the space is that Skerry takes on this machine."""

from collections import Counter
from pathlib import Path

from skerry._internal.caches import entries, size_of
from skerry.schema.settings import Settings
from skerry.storage.db.disk import Reserve

_CACHES = {"files": "model copies", "int8": "int8 models"}


def usage(settings: Settings, database_file: Path | None) -> dict[str, int]:
    """Bytes by what they hold, the most first. Artifacts in a remote store are left out."""
    found = Counter[str]()
    if database_file:
        found["database"] = sum(size_of(Path(f"{database_file}{end}")) for end in ("", "-wal"))
        found["reserve"] = size_of(Reserve(database_file).path)
    for folder in settings.written_folders()[1:]:
        found["artifacts and uploads"] = size_of(folder)
    for entry in entries(settings.home / "cache"):
        found[_CACHES.get(entry.path.parent.name, "compiled models")] += entry.bytes
    found["converted models"] = converted = size_of(settings.model_folder() / "converted")
    found["downloaded models"] = size_of(settings.model_folder()) - converted
    found["logs"] = size_of(settings.home / "logs")
    return {name: size for name, size in found.most_common() if size}
