"""The values of a whole batch on the device. A tensor gains a first axis; the rest are here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from skerry.worker.backends.torch.device import SideStream, torch

# The columns of `Images.places`: where an image starts in the store, how far it is to the next
# row, column and channel, and its size.
START, DOWN, ACROSS, DEEP, WIDTH, HEIGHT = range(6)


class Held(NamedTuple):
    """Where a decoder has put an image's BGR pixels, as they are stored."""

    store: Any
    start: int
    written_on: SideStream


@dataclass(frozen=True)
class Images:
    """Images of mixed sizes in one flat store. Cropping, turning and swapping move no pixel."""

    store: Any
    places: Any
    channels: int
    size: tuple[int, int] | None = None  # If they are known to have the same.
    stack: Any = None  # The store as N x height x width x channels, if it is just that.
    listed: Sequence[tuple[int, int]] | None = None  # Each one's size, if the host knows it.

    @classmethod
    def stacked(cls, stack: Any) -> Self:
        count, height, width, channels = stack.shape
        stack = stack.contiguous()
        places = stack.new_empty((count, 6), dtype=torch.int64)
        places[:, START] = torch.arange(count, device=stack.device) * (height * width * channels)
        for column, value in enumerate((width * channels, channels, 1, width, height), DOWN):
            places[:, column] = value
        return cls(stack.view(-1), places, channels, (width, height), stack)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, which: Any) -> Self:
        stack = None if self.stack is None else self.stack[which]
        return replace(self, places=self.places[which], stack=stack, listed=None)

    @property
    def sizes(self) -> Any:
        return self.places[:, WIDTH:]

    def each_size(self) -> Sequence[tuple[int, int]]:
        """On the host, which may have to wait for the device."""
        if self.size:
            return [self.size] * len(self)
        return self.listed or [(width, height) for width, height in self.sizes.tolist()]

    def windows(self, corners: Any, sizes: Any, size: tuple[int, int] | None = None) -> Self:
        """A part of each image, which must lie inside it."""
        places = self.places.clone()
        places[:, START] += corners[:, 0] * places[:, ACROSS] + corners[:, 1] * places[:, DOWN]
        places[:, WIDTH:] = sizes
        return replace(self, places=places, size=size, stack=None, listed=None)


@dataclass(frozen=True)
class Rows:
    """An array of numbers or rects for each item, all padded to one length."""

    values: Any
    kept: Any  # Which of them are there. They need not come first.
    labels: tuple[str, ...] | None = None  # What the numbers stand for, in an array of strings.

    def flat(self) -> "Each":
        return Each(self.values[self.kept], self.kept.sum(1).tolist())


@dataclass(frozen=True)
class Each:
    """An array of anything for each item: all their elements as one batch, or None for none."""

    elements: Any
    counts: Sequence[int]

    def owners(self, device: Any) -> Any:
        """The number of each element's item."""
        counts = torch.tensor(self.counts, device=device)
        return torch.repeat_interleave(counts, output_size=sum(self.counts))


def as_each(array: Rows | Each) -> Each:
    return array.flat() if isinstance(array, Rows) else array


def as_rows(array: Rows | Each, like: Rows) -> Any:
    """The array's values, in the places where `like` has its own."""
    if isinstance(array, Rows) and array.kept is like.kept:
        return array.values
    each = as_each(array)
    if list(each.counts) != like.kept.sum(1).tolist():
        raise ValueError("its arrays must be equally long")
    if each.elements is None:
        return like.kept.long()
    values = each.elements.new_zeros((*like.kept.shape, *each.elements.shape[1:]))
    values[like.kept] = each.elements
    return values


def shortened(kept: Any, order: Any) -> Any:
    """The start of each row's `order`, far enough to hold all that any row keeps."""
    return order[:, : max(int(kept.sum(1).max()), 1)]


def picked(values: Any, columns: Any) -> Any:
    return values[torch.arange(len(values), device=values.device)[:, None], columns]
