"""Keeps the `embed` task's vectors in binary, a few dozen of one commit together.

As JSON a number takes five times its bytes. In a block it loses no bit, and takes fewer than four
bytes: the highest, with the sign and the exponent, differs little between numbers and is deflated.
NumPy is imported late, since most commands that read rows never need it.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, insert, update

from skerry.storage.db.statements import run
from skerry.storage.tables import VectorBlockRow

OUTPUT = "embedding"  # The task's only one.
BLOCK_BYTES = 200_000  # To read or delete one row costs its whole block.

_BLOCKS = "SELECT id, row_ids, length, data FROM vector_blocks WHERE id IN :ids[bigint] ORDER BY id"
_ID = "<i8"


def packable(outputs: Mapping[str, Any] | None) -> Any:
    """The vector of a row, if that is all it has and float32 holds it exactly. Else None."""
    import numpy as np

    if not outputs or list(outputs) != [OUTPUT]:
        return None
    given = np.asarray(outputs[OUTPUT])
    if given.ndim != 1 or given.dtype.kind != "f" or not given.size:
        return None
    vector = given.astype("<f4")
    return vector if (vector == given).all() else None


def store(connection: Connection, vectors: Mapping[int, Any]) -> dict[int, int]:
    """Pack the vectors of new rows, which are given by their ids. Returns the block of each."""
    groups: list[list[int]] = []
    for row_id, vector in vectors.items():
        is_full = groups and len(groups[-1]) * vector.nbytes >= BLOCK_BYTES
        if not groups or is_full or vectors[groups[-1][0]].size != vector.size:
            groups.append([])
        groups[-1].append(row_id)
    for ids in groups:
        block = _packed(ids, [vectors[row_id] for row_id in ids])
        connection.execute(insert(VectorBlockRow), {"id": ids[0], **block})
    return {row_id: ids[0] for ids in groups for row_id in ids}


def reference(block: int, row_id: int) -> str:
    """What a packed row has as its `outputs`, for those who read the views."""
    return f'{{"{OUTPUT}": {{"block": {block}, "row": {row_id}}}}}'


def read(connection: Connection, blocks: Iterable[int | None]) -> dict[int, Any]:
    """The vectors in these blocks, by their rows' ids."""
    found: dict[int, Any] = {}
    if wanted := sorted({block for block in blocks if block is not None}):
        for block in run(connection, _BLOCKS, ids=wanted):
            found |= _unpacked(block)
    return found


def outputs_of(vector: Any) -> dict[str, Any]:
    return {OUTPUT: vector.tolist()}


def delete_rows(connection: Connection, condition: str, **values: Any) -> None:
    """Delete the result rows that meet an SQL condition, and take their vectors out of blocks."""
    deletion = f"DELETE FROM result_rows WHERE {condition} RETURNING id, vector_block"
    gone = {row[0]: row[1] for row in run(connection, deletion, **values) if row[1] is not None}
    for block_id in sorted(set(gone.values())):
        block = run(connection, f"{_BLOCKS} FOR UPDATE", ids=[block_id]).one()
        left = {row_id: vector for row_id, vector in _unpacked(block).items() if row_id not in gone}
        if left:
            changed = update(VectorBlockRow).filter_by(id=block_id)
            connection.execute(changed, _packed(list(left), list(left.values())))
        else:
            run(connection, "DELETE FROM vector_blocks WHERE id = :id", id=block_id)


def _packed(ids: Sequence[int], vectors: list[Any]) -> dict[str, Any]:
    import numpy as np

    planes = np.concatenate(vectors).view(np.uint8).reshape(-1, 4).T
    deflater = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    data = planes[:3].tobytes() + deflater.compress(planes[3].tobytes()) + deflater.flush()
    return {"row_ids": np.array(ids, _ID).tobytes(), "length": vectors[0].size, "data": data}


def _unpacked(block: Any) -> dict[int, Any]:
    import numpy as np

    ids = np.frombuffer(block.row_ids, _ID).tolist()
    count = len(ids) * block.length
    low = np.frombuffer(block.data, np.uint8, 3 * count).reshape(3, count)
    high = np.frombuffer(zlib.decompress(block.data[3 * count :]), np.uint8)
    vectors = np.stack([*low, high], axis=1).view("<f4").reshape(len(ids), -1)
    return dict(zip(ids, vectors, strict=True))
