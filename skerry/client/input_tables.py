"""A DataFrame or an Arrow table as a job's inputs. It becomes a manifest in Parquet."""

import hashlib
import os
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from skerry._internal import caches
from skerry._internal.files import replacing
from skerry.analysis.data_frames import require
from skerry.errors import JobError, cause
from skerry.schema.job import anchor
from skerry.schema.settings import Settings
from skerry.worker.media.manifests.headings import path_columns


@runtime_checkable
class Table(Protocol):
    """pandas, Polars and PyArrow all offer their tables through Arrow's stream protocol."""

    columns: Any

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def as_manifest(inputs: Any, path_column: str | None) -> Path:
    """It is named by its content, so that an interrupted run over the same table can go on."""
    arrow = require("pyarrow", "a table of inputs")
    if hasattr(inputs, "iloc"):
        inputs = inputs.apply(_paths_as_text)
    try:
        table = arrow.table(inputs)
    except (arrow.ArrowException, ValueError) as error:
        raise JobError(f"inputs: the table cannot be stored: {cause(error)}") from None
    # What is left of an index without a name holds only positions.
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    table = table.select(names).replace_schema_metadata()
    for index in path_columns(names, path_column):
        cells = table[index].to_pylist()
        if any(isinstance(cell, str) for cell in cells):
            whole = arrow.array([cell and anchor(cell, Path.cwd()) for cell in cells])
            table = table.set_column(index, names[index], whole)
    stream = arrow.BufferOutputStream()
    require("pyarrow.parquet", "a table of inputs").write_table(table, stream)
    data = stream.getvalue()
    folder = Settings.load().folder("cache") / "tables"
    folder.mkdir(exist_ok=True)
    path = caches.use(folder / f"{hashlib.sha256(data).hexdigest()[:32]}.parquet")
    if not path.exists():
        with replacing(path) as file:
            file.write(data)
    return path


def _paths_as_text(column: Any) -> Any:
    if column.dtype != "object":
        return column
    return column.map(lambda cell: os.fspath(cell) if isinstance(cell, os.PathLike) else cell)
