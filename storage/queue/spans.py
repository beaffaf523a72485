"""Which sources a chunk holds: all from `start` up to `stop`, or only its `numbers` among them."""

from collections.abc import Sequence
from typing import Any

from skerry.storage.tables import ChunkRow

SIZE = ChunkRow.stop - ChunkRow.start - ChunkRow.gaps


def numbers_of(chunk: Any) -> Sequence[int]:
    return chunk.numbers or range(chunk.start, chunk.stop)


def columns_for(numbers: Sequence[int]) -> dict[str, Any]:
    """The columns of a chunk that holds these rising numbers, of which there is at least one."""
    start, stop = numbers[0], numbers[-1] + 1
    gaps = stop - start - len(numbers)
    return {"start": start, "stop": stop, "gaps": gaps, "numbers": list(numbers) if gaps else None}
