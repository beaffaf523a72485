"""Makes files from a job's pictures and its sources. It runs in the process that decodes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from skerry.errors import MediaError
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.worker.interface.items import NewVersion, SourceImage
from skerry.worker.interface.originals import opened
from skerry.worker.media.images import is_image


class Pictures:
    def __init__(self, store: ArtifactStore) -> None:
        self._store = store
        self._reader: Any = None

    def frame(self, value: dict[str, Any]) -> Any:
        """The picture of a video's frame, in BGR, from its output in the row."""
        from skerry.worker.media.writing.pieces import PieceReader  # Photos need no PyAV.

        self._reader = self._reader or PieceReader(self._store.read)
        return self._reader.image(value["artifact"], value["index"])

    def write(self, version: NewVersion) -> dict[str, Any]:
        """Returns the `suffix` to add to its name and, if it is a video, the facts of `Joined`."""
        options = version.reading.options
        with opened(version.origin, version.reading) as file:
            is_still = is_image(file.read(4096))
            file.seek(0)
            if is_still == version.is_video:
                raise MediaError("it is no longer the kind of file that the job read")
            if is_still:
                from skerry.worker.media.writing.stills import rewrite

                pages = [partial(self._page, location) for location, _ in version.parts]
                how = {"hides": version.hides, "keep_metadata": version.keep_metadata}
                version.out.write_bytes(rewrite(file.read(), pages, options, **how))
                return {"suffix": ""}
            from skerry.worker.media.writing.joining import Stretch, join

            stretches: Sequence[Stretch] = [Stretch(*part) for part in version.parts]
            return join(
                file,
                version.origin.source,
                stretches,
                self._store.read,
                version.out,
                max_megapixels=options.max_megapixels,
                keep_metadata=version.keep_metadata,
            )._asdict()

    def _page(self, location: str) -> Any:
        data = np.frombuffer(self._store.read(location), np.uint8)
        if (image := cv2.imdecode(data, cv2.IMREAD_UNCHANGED)) is None:
            raise MediaError(f"the artifact {location} is damaged. Run the job again with --force")
        return image


def add_sound(item: SourceImage, silent: Path, out: Path, start: float) -> None:
    """Copy an MP4 that shows the item's source from `start` seconds on, with its sound."""
    from skerry.worker.media.writing import sound

    with opened(item.origin, item.reading) as file:
        sound.add_sound(silent, file, out, start, item.reading.options.max_megapixels)
