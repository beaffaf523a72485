"""Packs folders of cases into cases.tar.xz. The same files always give the same archive.

python tests/worker/graph/gapi/pack.py FOLDER    # FOLDER has cases/, unserializable/ and models/
"""

import io
import sys
import tarfile
from pathlib import Path


def pack(source: Path, target: Path) -> None:
    files = [
        path
        for folder in ("cases", "models", "unserializable")
        for path in sorted((source / folder).rglob("*"))
        if path.is_file()
    ]
    with tarfile.open(target, "w:xz", format=tarfile.USTAR_FORMAT) as archive:
        for path in files:
            data = path.read_bytes()
            entry = tarfile.TarInfo(path.relative_to(source).as_posix())  # No owner and no time.
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(__file__).with_name("cases.tar.xz"))
