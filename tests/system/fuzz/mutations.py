"""Ways to damage a graph: byte by byte, and with some knowledge of each format."""

import json
import re
import struct

_JUNK = [
    *(None, True, -1, 0, 1, 2, 3, 255, 32_767, 2**31 - 1, 2**31, 2**63, 10**30, -0.0, 0.5, 1e308),
    *("", "nan", "inf", "any", "array", "scalar", "frame", "float16", "\0", "\ud800", "x" * 300),
    *([], [[]], [0], [0, 0], [None], [2**31 - 1] * 3, {}, {"kind": "array"}, {"kind": "frame"}),
]
_WORDS = [0, 1, 2, 3, 4, 5, 7, 8, 16, 255, 10_001, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 1]
_FLOATS = [float("nan"), float("inf"), -1.0, 0.0, 1e-320, 1e308]
_BLOB_STRING = re.compile(rb"([\x02-\x7f])\0\0\0([ -~]+)", re.DOTALL)


def mutate_bytes(rng, raw, other):
    at, span = rng.randrange(len(raw) + 1), rng.choice([1, 1, 2, 4, 8, 40])
    start = rng.randrange(len(other))
    match rng.randrange(6):
        case 0:
            return raw[:at]
        case 1:
            return raw[:at] + raw[at + span :]
        case 2:
            return raw[:at] + raw[at : at + span] * rng.choice([2, 50]) + raw[at + span :]
        case 3:
            return raw[:at] + other[start : start + span] + raw[at:]
        case 4:
            return raw[:at] + other[start:]
    return raw[:at] + rng.randbytes(span) + raw[at + span :]


def _places(data):
    """Each (container, key) in a document."""
    places, stack = [], [data]
    while stack:
        part = stack.pop()
        for key in part if isinstance(part, dict) else range(min(len(part), 24)):
            places.append((part, key))
            if isinstance(part[key], dict | list):
                stack.append(part[key])
    return places


def mutate_document(rng, raw, other):
    """Change one part, and leave valid JSON. Most changes pass the schema and reach the ops."""
    data = json.loads(raw)
    places = _places(data)
    part, key = rng.choice(places)
    match rng.randrange(8):
        case 0:
            del part[key]
        case 1 if isinstance(part, list):
            part.insert(rng.randrange(len(part)), part[key])
        case 2:
            part[key] = rng.choice([[part[key]], {"kind": "array", "of": part[key]}])
        case 3 | 4:
            donors = places if rng.random() < 0.5 else _places(json.loads(other))
            value = rng.choice([p[k] for p, k in donors if k == key] or [None])
            part[key] = json.loads(json.dumps(value))
        case 5:
            numbers = [(p, k) for p, k in places if type(p[k]) in (int, float)]
            part, key = rng.choice(numbers or places)
            part[key] = rng.choice([junk for junk in _JUNK if type(junk) in (int, float)])
        case _:
            part[key] = rng.choice(_JUNK)
    return json.dumps(data).encode()


def _strings(blob):
    """The span of each string with its length in front, such as an op's id."""
    found = [(m.start(), m[1][0], len(m[2])) for m in _BLOB_STRING.finditer(blob)]
    return [(start, start + 4 + length) for start, length, seen in found if length <= seen]


def mutate_blob(rng, raw, other):
    """Change one field, and leave the others where a reader expects them."""
    mine, theirs = _strings(raw), _strings(other)
    choice = rng.randrange(8)
    if choice < 2 and mine and theirs:
        (start, end), donor = rng.choice(mine), slice(*rng.choice(theirs))
        return raw[:start] + other[donor] + raw[end:]
    # Counts, tags, ids and enums are small 32-bit words.
    words = [m.start() for m in re.finditer(rb"(?=[^\0]\0\0\0|\xff{4})", raw[:20_000])] or [0]
    at = rng.choice(words) + rng.choice([0, 0, 0, 4, 8])
    if choice == 2:
        return raw[:at] + struct.pack("<d", rng.choice(_FLOATS)) + raw[at + 8 :]
    near = (int.from_bytes(raw[at : at + 4], "little") + rng.choice([-1, 1])) % 2**32
    return raw[:at] + struct.pack("<I", rng.choice([near, rng.choice(_WORDS)])) + raw[at + 4 :]
