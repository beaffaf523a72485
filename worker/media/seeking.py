"""Reading a file's items by their numbers, to show them."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, BinaryIO

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import content_of, decode_images
from skerry.worker.media.images.formats import jpeg
from skerry.worker.media.items import Item
from skerry.worker.media.reading import MediaFile

Size = tuple[int, int] | tuple[None, None]


class ItemReader:
    """Stays where it stopped, so that the next page or frame is quick."""

    def __init__(self, file: BinaryIO, options: MediaOptions) -> None:
        self._file, self._options = file, options
        self._pages: Iterator[tuple[int, Any]] = iter(())
        self._page: int | None = None
        self._video = None
        self.is_video = MediaFile(file, options).is_video
        if self.is_video:
            from skerry.worker.media.video.seeking import FrameReader  # Photos need no PyAV.

            self._video = FrameReader(file, options)

    @property
    def pixel_aspect(self) -> Fraction:
        """The width of a pixel over its height, in the item that was read last."""
        return Fraction(1) if self._video is None else self._video.pixel_aspect

    def read(self, index: int, side: int | None = None) -> tuple[Any, Size]:
        """An item's pixels and its whole size. A JPEG may come reduced, to no less than `side`."""
        if self._video is not None:
            image = self._video.image(index)
        elif side and index == 0 and (reduced := self._reduced(side)):
            return reduced[0], reduced[1:]
        else:
            image = self._turn_to(index)
        return image, Item(image).size

    def close(self) -> None:
        if self._video is not None:
            self._video.close()

    def _reduced(self, side: int) -> tuple[Any, int, int] | None:
        self._file.seek(0)
        if self._file.read(3) != b"\xff\xd8\xff":
            return None
        data = content_of(self._file, self._options)
        return jpeg.read_reduced(data[:], self._options, side)

    def _turn_to(self, index: int) -> Any:
        if self._page is None or index <= self._page:
            content = content_of(self._file, self._options)
            self._pages = enumerate(decode_images(content, self._options, to_show=True))
        self._page = None
        for number, image in self._pages:
            if number == index:
                self._page = number
                return image
        raise MediaError(f"it has no page {index + 1}")
