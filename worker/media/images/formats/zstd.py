"""Zstandard in a TIFF, whose writers leave the checksum out.

A Huffman stream must end with its last literal, but libzstd's fast decoder does not check
that. Zeros are the longest code, so past a hole it runs out of data and reads what lies beside it.
"""

import struct
from itertools import accumulate, pairwise

import imagecodecs

_RLE, _COMPRESSED = 1, 2
_MARGIN = 8


def has_hole(frame: bytes) -> bool:
    """Whether bytes that are put beside the streams have a say in what comes out."""
    try:
        return bool(imagecodecs.zstd_decode(_with_margins(frame)) != imagecodecs.zstd_decode(frame))
    except (imagecodecs.ZstdError, IndexError, OverflowError, struct.error):
        return False  # A libzstd that refuses the margins checks the streams' ends itself.


def _with_margins(frame: bytes) -> bytes:
    flags = frame[4]
    single_segment = flags >> 5 & 1
    at = 6 - single_segment + (0, 1, 2, 4)[flags & 3] + (single_segment, 2, 4, 8)[flags >> 6]
    parts, last = [frame[:at]], 0
    while not last and at < len(frame):
        header = int.from_bytes(frame[at : at + 3], "little")
        last, kind, size = header & 1, header >> 1 & 3, header >> 3
        block = frame[at + 3 : at + 3 + (1 if kind == _RLE else size)]
        at += 3 + len(block)
        if kind == _COMPRESSED:
            block = _block_with_margins(block)
            header = header & 7 | len(block) << 3
        parts += [header.to_bytes(3, "little"), block]
    return b"".join([*parts, frame[at:]])


def _block_with_margins(block: bytes) -> bytes:
    kind, form = block[0] & 3, block[0] >> 2 & 3
    if kind < _COMPRESSED or not form:  # Plain literals, or one stream, which is always checked.
        return block
    start, bits = form + 2, 4 * form + 6
    header = int.from_bytes(block[:start], "little")
    count, end = header >> 4 & (1 << bits) - 1, start + (header >> 4 + bits)
    at = start
    if kind == _COMPRESSED:  # Otherwise the tree is that of the block before.
        at += 1 + (block[at] if block[at] < 128 else (block[at] - 126) // 2)
    sizes = struct.unpack_from("<3H", block, at)
    edges = [*accumulate(sizes, initial=at + 6), end]
    # The streams are read backwards, so a margin goes in front of each.
    streams = [b"\xff" * _MARGIN + block[a:b] for a, b in pairwise(edges)]
    body = b"".join([block[start:at], struct.pack("<3H", *map(len, streams[:3])), *streams])
    header = kind | 3 << 2 | count << 4 | len(body) << 22
    return header.to_bytes(5, "little") + body + block[end:]
