"""The index of an AVIF or HEIF file: which of its images are pages, and whether they are whole."""

import io
import struct
from collections.abc import Iterator
from typing import Any

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.color import Cicp
from skerry.worker.media.images.holes import has_zeros, hole_in
from skerry.worker.media.images.large_files import HEAD, FileBytes, check_bytes, most_bytes

_CODED = (b"av01", b"hvc1")
_IMAGES = (*_CODED, b"grid", b"iden", b"iovl", b"avc1", b"jpeg", b"unci")
_HIDDEN = 1


class Index:
    def __init__(self, data: bytes, name: str) -> None:
        self._data, self._name = data, name
        self._top = self._inside(0, len(data))
        self._meta: dict[bytes, tuple[int, int]] = {}
        self._items: dict[int, tuple[bytes, int]] = {}  # The type, and where the flags are.
        self.is_sequence, self.has_stills = b"moov" in self._top, b"meta" in self._top
        if self.has_stills:
            start, end = self._top[b"meta"]
            self._meta = self._inside(start + 4, end)
            if end > len(data) or not {b"iinf", b"iloc", b"pitm"} <= self._meta.keys():
                raise ValueError("its index is missing")
            first, last = self._meta[b"iinf"]
            for _, at, _ in _boxes(data, first + (8 if data[first] else 6), last):
                after = at + (8 if data[at] == 3 else 6)
                item = int.from_bytes(data[at + 4 : after])
                self._items[item] = data[after + 2 : after + 6], at + 3

    def check_whole(self) -> None:
        """The decoders hide cuts and holes."""
        data = self._data
        coded = [
            (self._items[item][0], extents)
            for item, extents in self._locations()
            if item in self._items and self._items[item][0] in _CODED
        ]
        ends = [extents[-1][1] for _, extents in coded]
        if self.is_sequence and b"mdat" in self._top:
            ends.append(self._top[b"mdat"][1])
        # Coded images close with a stop bit, so zeros there were never written by an encoder.
        if any(end > len(data) or data.endswith(bytes(2), 0, end) for end in ends):
            raise MediaError(f"the {self._name} ends early")
        for kind, extents in coded:
            if any(has_zeros(data, *extent) for extent in extents):
                self._refuse_zeros(kind == b"av01", [b"".join(data[a:b] for a, b in extents)])
        if self.is_sequence and b"mdat" in self._top and has_zeros(data, *self._top[b"mdat"]):
            self._check_tracks()

    def pages(self) -> list[int]:
        """The primary image, then the others that are neither part nor variant of one."""
        if not self.has_stills:
            return []
        data, primary = self._data, int.from_bytes(self._data[self._primary_place()])
        others: set[int] = set()
        for kind, source, targets in self._references():
            if kind in (b"thmb", b"auxl"):
                others.add(source)
            elif kind == b"dimg":  # From a base image and a gain map, or from tiles.
                is_tone_map = self._items.get(source, (b"",))[0] == b"tmap"
                others.update(targets[1:] if is_tone_map else targets)
        for kind, at, end in _boxes(data, *self._meta.get(b"grpl", (0, 0))):
            if kind in (b"altr", b"pymd"):  # The best comes first, and the largest level last.
                count = min(int.from_bytes(data[at + 8 : at + 12]), (end - at - 12) // 4)
                members = struct.unpack_from(f">{count}I", data, at + 12)
                shown = [m for m in members if self._items.get(m, (b"",))[0] in _IMAGES]
                best = (
                    [primary]
                    if primary in members
                    else shown[:1]
                    if kind == b"altr"
                    else shown[-1:]
                )
                others.update(set(members) - set(best))
        return [primary] + [
            item
            for item, (kind, flags) in self._items.items()
            if kind in _IMAGES
            and not data[flags] & _HIDDEN
            and item not in others
            and item != primary
        ]

    def sizes(self) -> list[tuple[int, int]]:
        """The width and height of each page that states them."""
        if b"iprp" not in self._meta:
            return []
        properties = (each for page in self.pages() for each in self._properties(page))
        places = (at + 4 for kind, at, _ in properties if kind == b"ispe")
        return [struct.unpack_from(">II", self._data, at) for at in places]

    def with_pages_alone(self) -> bytes:
        """The file with every other image marked as hidden."""
        data, pages = bytearray(self._data), set(self.pages())
        for item, (kind, flags) in self._items.items():
            if kind in (*_IMAGES, b"tmap") and item not in pages:
                data[flags] |= _HIDDEN
        return bytes(data)

    def with_primary(self, item: int) -> bytes:
        place = self._primary_place()
        number = item.to_bytes(place.stop - place.start)
        return self._data[: place.start] + number + self._data[place.stop :]

    def color(self, item: int | None) -> Cicp | None:
        """The `nclx` tags of an image, or those of a sequence for None."""
        data = self._data
        if item is None:
            at = data.find(b"colrnclx", *self._top[b"moov"])
            return Cicp(*struct.unpack_from(">HH", data, at + 8)) if at >= 0 else None
        tiles = [ids[0] for kind, of, ids in self._references() if (kind, of) == (b"dimg", item)]
        for owner in (item, *tiles):
            for kind, at, _ in self._properties(owner):
                if kind == b"colr" and data.startswith(b"nclx", at):
                    return Cicp(*struct.unpack_from(">HH", data, at + 4))
        return None

    def _refuse_zeros(self, is_av1: bool, packets: list[bytes]) -> None:
        """HEVC escapes its zeros. AV1 can code a flat area so, and then it ends where it should."""
        if not is_av1:
            raise hole_in(self._name)
        import av

        decoder: Any = av.CodecContext.create("libdav1d", "r")
        decoder.options, decoder.thread_count = {"strict": "strict"}, 1
        try:
            for packet in (*map(av.Packet, packets), None):
                decoder.decode(packet)
        except av.FFmpegError:
            raise hole_in(self._name) from None

    def _check_tracks(self) -> None:
        import av

        with av.open(io.BytesIO(self._data), "r", format="mp4") as file:
            tracks: dict[int, list[bytes]] = {stream.index: [] for stream in file.streams.video}
            for packet in file.demux(*file.streams.video):
                if packet.size:
                    tracks[packet.stream.index].append(bytes(packet))
        for packets in tracks.values():
            if any(map(has_zeros, packets)):
                self._refuse_zeros(self._name == "AVIF", packets)

    def _inside(self, start: int, end: int) -> dict[bytes, tuple[int, int]]:
        return {kind: (first, last) for kind, first, last in _boxes(self._data, start, end)}

    def _primary_place(self) -> slice:
        start, _ = self._meta[b"pitm"]
        return slice(start + 4, start + (8 if self._data[start] else 6))

    def _references(self) -> Iterator[tuple[bytes, int, list[int]]]:
        if b"iref" not in self._meta:
            return
        start, end = self._meta[b"iref"]
        size = 4 if self._data[start] else 2
        for kind, first, last in _boxes(self._data, start + 4, end):
            fields = _Fields(self._data[first:last])
            source = fields.take(size)
            yield kind, source, [fields.take(size) for _ in range(fields.take(2))]

    def _properties(self, item: int) -> list[tuple[bytes, int, int]]:
        parts = self._inside(*self._meta[b"iprp"])
        listed = list(_boxes(self._data, *parts[b"ipco"]))
        take = _Fields(self._data[slice(*parts[b"ipma"])]).take
        id_size, size = 4 if take(1) else 2, 1 + (take(3) & 1)
        for _ in range(take(4)):
            owner = take(id_size)
            numbers = [take(size) % 2 ** (8 * size - 1) for _ in range(take(1))]
            if owner == item:
                return [listed[number - 1] for number in numbers if number]
        return []

    def _locations(self) -> Iterator[tuple[int, list[tuple[int, int]]]]:
        """Where the pieces of each item start and end, if they are given by place in the file."""
        if not self.has_stills:
            return
        take = _Fields(self._data[slice(*self._meta[b"iloc"])]).take
        version = take(4) >> 24
        offset_size, length_size = divmod(take(1), 16)
        base_size, index_size = divmod(take(1), 16)
        id_size = 4 if version == 2 else 2
        for _ in range(take(id_size)):
            item, method, elsewhere = take(id_size), take(2 if version else 0) & 15, take(2)
            base, extents, count = take(base_size), [], take(2)
            for _ in range(count if length_size else min(count, 1)):
                take(index_size if version else 0)
                start, length = base + take(offset_size), take(length_size)
                extents.append((start, start + length if length else len(self._data)))
            if extents and not method and not elsewhere:
                yield item, extents


class _Fields(io.BytesIO):
    def take(self, size: int) -> int:
        field = self.read(size)
        if len(field) < size:
            raise ValueError("its index is incomplete")
        return int.from_bytes(field)


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    """Up to the end of the last box that holds an index or coded images."""
    top: dict[bytes, tuple[int, int]] = {}
    for kind, start, end in _boxes(file, 0, len(file)):
        if not kind.strip().isalnum():
            break
        top[kind] = start, min(end, len(file))
    end = max(top.get(kind, (0, HEAD))[1] for kind in (b"meta", b"moov", b"mdat"))
    if b"meta" in top and b"moov" not in top:
        start, stop = top[b"meta"]
        check_bytes(stop - start, most_bytes(1, 1, options))
        if sizes := Index(file[start - 8 : stop], "").sizes():
            check_bytes(end, most_bytes(*sizes[0], options) * len(sizes))
    return file[:end]


def is_single(data: bytes) -> bool:
    index = Index(data, "")
    return not index.is_sequence and len(index.pages()) == 1


def av1_depth(data: bytes) -> int:
    """The bits of a sample, by the first AV1 configuration."""
    at = data.find(b"av1C\x81")
    return {0x40: 10, 0x60: 12}.get(data[at + 6] & 0x60, 8) if at >= 0 else 8


def _boxes(data: bytes | FileBytes, at: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The type of each box, and where its content starts and ends."""
    while at + 8 <= min(end, len(data)):
        size, start = int.from_bytes(data[at : at + 4]) or end - at, at + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        yield data[at + 4 : at + 8], start, at + size
        at += max(size, 8)
