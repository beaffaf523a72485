"""Which sources a chunk holds: all from `start` up to `stop`, or only its `numbers` among them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Integer, any_, bindparam
from sqlalchemy.dialects.postgresql import ARRAY

from skerry.storage.tables import ChunkRow

SIZE = ChunkRow.stop - ChunkRow.start - ChunkRow.gaps


class Selection:
    """A query with the parameter `job`, for the sources of one chunk."""

    def __init__(self, query: Any, number: Any) -> None:
        self._range = query.where(number.between(bindparam("first"), bindparam("last")))
        self._picked = {
            "sqlite": query.where(number.in_(bindparam("numbers", expanding=True))),
            "postgresql": query.where(number == any_(bindparam("numbers", type_=ARRAY(Integer)))),
        }

    def rows(self, connection: Connection, job_id: str, numbers: Sequence[int]) -> Sequence[Any]:
        if numbers[-1] - numbers[0] < len(numbers):
            given = {"job": job_id, "first": numbers[0], "last": numbers[-1]}
            return connection.execute(self._range, given).all()
        picked = self._picked[connection.dialect.name]
        return connection.execute(picked, {"job": job_id, "numbers": list(numbers)}).all()


def numbers_of(chunk: Any) -> Sequence[int]:
    return chunk.numbers or range(chunk.start, chunk.stop)


def columns_for(numbers: Sequence[int]) -> dict[str, Any]:
    """The columns of a chunk that holds these rising numbers, of which there is at least one."""
    start, stop = numbers[0], numbers[-1] + 1
    gaps = stop - start - len(numbers)
    return {"start": start, "stop": stop, "gaps": gaps, "numbers": list(numbers) if gaps else None}
