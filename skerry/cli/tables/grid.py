"""Draws a table in a terminal. Users' text in its cells stays text."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from rich import box
from rich.table import Table
from rich.text import Text

from skerry._internal.terminal import console, plain


def new_table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(Text(plain(heading)), overflow="fold")
    return table


def add_row(table: Table, *cells: object) -> None:
    table.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in cells))


def print_table(table: Table, *, stderr: bool = False) -> None:
    console(stderr=stderr).print(table)


def show_rows(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    table = new_table(*headings)
    for row in rows:
        add_row(table, *(local_time(cell) if isinstance(cell, datetime) else cell for cell in row))
    print_table(table)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
