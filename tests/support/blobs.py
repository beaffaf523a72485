"""Writes G-API blobs that C++ would not, or of which no sample exists."""

import struct

MAT, SCALAR, ARRAY, OPAQUE, FRAME = range(5)


def ints(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def doubles(*numbers):
    words = [struct.pack(">d", number) for number in numbers]
    return b"".join(word[4:] + word[:4] for word in words)


def text(string):
    return ints(len(string.encode())) + string.encode()


def listed(entries):
    entries = list(entries)
    return ints(len(entries)) + b"".join(entries)


def plain(value):
    """An argument as OpenCV 4.13 writes it. A pair of a kind's number and bytes is any other."""
    if isinstance(value, int):
        return ints(0, 2, value)
    return ints(0, 4) + doubles(value) if isinstance(value, float) else ints(0, value[0]) + value[1]


def op(id, arguments, results, tag=""):
    """A reference is (id, shape), and a plain argument comes from `plain`."""
    written = (each if isinstance(each, bytes) else ints(1, 0, *each) for each in arguments)
    shapes, refs = (ints(shape) for _, shape in results), (ints(*ref) for ref in results)
    return text(id) + text(tag) + listed(shapes) + listed(written) + listed(refs)


def blob(ops, inputs, outputs, elements=None, constants=()):
    """`elements` maps references to a kind's number; `constants` are (reference, value's bytes)."""
    data = [ints(shape, id, 0, 3, 0) for (id, shape), _ in constants]
    data += [ints(shape, id, 0, 0, kind) for (id, shape), kind in (elements or {}).items()]
    values = (struct.pack("<Q", at) + value for at, (_, value) in enumerate(constants))
    ends = (listed(ints(*ref) for ref in refs) for refs in (inputs, outputs))
    return listed(ops) + listed(data) + listed([]) + b"".join(ends) + listed(values)
