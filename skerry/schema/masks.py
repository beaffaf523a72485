"""One object's mask as COCO's run lengths, made and read without an array of the whole image.

A mask is `{"size": [height, width], "counts": str}`, as pycocotools writes it. Its runs go down the
columns, and alternate between background and object. A *patch* is the part that matters: an array
of booleans, which lies in the image with its top left corner at some (x, y).
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skerry.schema.detections import Mask

_FIRST = ord("0")
_MORE, _SIGN, _BITS = 0x20, 0x10, 0x1F  # Of a character, which holds five bits of a number.
_LONGEST = 12  # Characters of one number, so that 64 bits hold it.


def encode(patch: Any, corner: Sequence[int], size: Sequence[int]) -> Mask:
    """The mask of an image of `size` (width, height). What lies outside the image is cut off."""
    (x, y), (width, height) = map(int, corner), map(int, size)
    inside = patch[max(-y, 0) : max(height - y, 0), max(-x, 0) : max(width - x, 0)]
    columns = np.zeros((inside.shape[1], inside.shape[0] + 2), bool)
    columns[:, 1:-1] = inside.T
    across, down = np.nonzero(columns[:, 1:] != columns[:, :-1])
    edges = (across + max(x, 0)) * height + down + max(y, 0)
    # A run that ends at the foot of a column and one that starts at the head of the next are one.
    joints = np.flatnonzero(edges[1:] == edges[:-1])
    edges = np.delete(edges, np.concatenate([joints, joints + 1]))
    runs = np.diff(edges[edges < width * height], prepend=0, append=width * height)
    return {"size": [height, width], "counts": _written(runs)}


def decode(mask: Mapping[str, Any]) -> tuple[Any, tuple[int, int]]:
    """The smallest patch that holds the object, and its corner. An empty mask's is 0 x 0."""
    height = mask["size"][0]
    edges = np.cumsum(runs_of(mask))
    starts, ends = edges[:-1:2], edges[1::2]
    starts, ends = starts[ends > starts], ends[ends > starts]
    if not len(starts):
        return np.zeros((0, 0), bool), (0, 0)
    (first, tops), (last, feet) = divmod(starts, height), divmod(ends - 1, height)
    top, foot = (0, height - 1) if (first != last).any() else (tops.min(), feet.max())
    left, down = first[0], foot - top + 1
    steps = np.zeros((last[-1] - left + 1) * down + 1, np.int8)
    steps[(first - left) * down + tops - top] += 1
    steps[(last - left) * down + feet - top + 1] -= 1
    patch = np.cumsum(steps[:-1], dtype=np.int8).view(bool).reshape(-1, down).T
    return np.ascontiguousarray(patch), (int(left), int(top))


def moved(mask: Mapping[str, Any], by: Sequence[int], size: Sequence[int]) -> Mask:
    """The mask of a crop whose corner is at `by`, as one of the whole image of `size`."""
    patch, (x, y) = decode(mask)
    return encode(patch, (x + by[0], y + by[1]), size)


def area(mask: Mapping[str, Any]) -> int:
    """In pixels."""
    return int(runs_of(mask)[1::2].sum())


def overlap(one: Mapping[str, Any], other: Mapping[str, Any]) -> float:
    """Intersection over union of two masks of one image. Two empty ones are the same."""
    edges = [np.cumsum(runs_of(mask)) for mask in (one, other)]
    ends = np.union1d(*edges)
    first, second = (np.searchsorted(each, ends) % 2 == 1 for each in edges)
    lengths = np.diff(ends, prepend=0)
    union = lengths[first | second].sum()
    return float(lengths[first & second].sum() / union) if union else 1.0


def read_mask(data: Any) -> Mask:
    """Accepts what pycocotools does: `counts` as text, as bytes, or as a list of the runs."""
    match data:
        case {"size": [int(height), int(width)], "counts": counts} if min(height, width) > 0:
            if isinstance(counts, list):
                counts = _written(np.array(counts).astype(np.int64, casting="safe").ravel())
            if isinstance(counts, bytes):
                counts = counts.decode("latin-1")
            if isinstance(counts, str):
                mask: Mask = {"size": [height, width], "counts": counts}
                runs_of(mask)
                return mask
    raise TypeError


def runs_of(mask: Mapping[str, Any]) -> Any:
    """The lengths, of which the first is background. ValueError unless they fill the image."""
    codes = np.frombuffer(mask["counts"].encode(), np.uint8).astype(np.int64) - _FIRST
    ends = np.flatnonzero(codes & _MORE == 0)
    lengths = np.diff(ends, prepend=-1)
    whole = len(ends) and ends[-1] == len(codes) - 1 and lengths.max() <= _LONGEST
    if not (whole and codes.min() >= 0 and codes.max() < 2 * _MORE):
        raise ValueError("has counts that are not COCO's run lengths")
    starts = ends - lengths + 1
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, lengths))
    runs = np.add.reduceat((codes & _BITS) << shifts, starts)
    runs -= (codes[ends] & _SIGN != 0) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    height, width = mask["size"]
    if runs.min() < 0 or runs.sum() != height * width:
        raise ValueError(f"has run lengths that do not add up to {width} x {height} pixels")
    return runs


def _written(runs: Any) -> str:
    """From the fourth on, a run is stored as its difference from the last of its own kind."""
    numbers = runs.astype(np.int64)
    numbers[3:] -= runs[1:-2]
    digits = numbers[:, None] >> 5 * np.arange(_LONGEST)
    more = digits >> 4 != numbers[:, None] >> 63  # Until only the sign is left.
    used = np.ones_like(more)
    used[:, 1:] = more[:, :-1]
    codes = (digits & _BITS) + more * _MORE + _FIRST
    return str(codes[used].astype(np.uint8).tobytes().decode())
