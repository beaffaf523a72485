"""Keeps a row's events beside it, and adds the views of tracks and events."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import JSON

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.add_column("result_rows", sa.Column("events", JSON))
    some = sa.text("events IS NOT NULL")
    op.create_index(
        "ix_result_rows_events",
        "result_rows",
        ["set_id", "frame"],
        sqlite_where=some,
        postgresql_where=some,
    )
    connection = op.get_bind()
    for name, query in _views(connection.dialect.name == "sqlite").items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")
        current = query.replace("SELECT ", "SELECT c.schedule, ", 1).replace(
            "FROM jobs j ", "FROM schedule_days c JOIN jobs j ON j.id = c.job ", 1
        )
        connection.exec_driver_sql(f"CREATE VIEW current_{name} AS {current}")


def _views(on_sqlite: bool) -> dict[str, str]:
    if on_sqlite:
        elements, number = "json_each(r.{}) d", "d.key"
        cells = [f"json_extract(d.value, '$[{at}]')" for at in range(7)]
        of_frame = "json_extract(e.frames, '$.\"' || r.frame || '\"')"
    else:
        elements = "jsonb_array_elements(r.{}) WITH ORDINALITY d(value, place)"
        number, cells = "d.place - 1", [f"d.value ->> {at}" for at in range(7)]
        of_frame = "e.frames -> CAST(r.frame AS text)"

    def view(column: str, present: str, **fields: tuple[int, str]) -> str:
        own = ", ".join(f"CAST({cells[at]} AS {kind}) AS {n}" for n, (at, kind) in fields.items())
        return (
            "SELECT r.id + coalesce(l.item_shift, "
            "CASE WHEN l.commit_id IS NULL THEN 0 ELSE CAST(l.job_key AS bigint) << 40 END) "
            "AS item_id, j.id AS job_id, j.name AS job_name, s.source, r.frame, r.time, "
            f'{number} AS number, {own}, (SELECT coalesce(e."columns", {of_frame}) '
            "FROM source_entries e WHERE e.id = (SELECT m.entry_id FROM job_sources m "
            'WHERE m.job_key = l.job_key AND m.number = l.number)) AS "columns", j.day, j.model '
            'FROM jobs j JOIN result_links l ON l.job_key = j."key" '
            "JOIN result_sets s ON s.id = l.set_id JOIN result_rows r ON r.set_id = l.set_id "
            f"CROSS JOIN {elements.format(column)} WHERE NOT j.deleted AND {present} IS NOT NULL"
        )

    real, text, whole = "double precision", "text", "bigint"
    numbers = {n: (at, real) for at, n in enumerate(("score", "x", "y", "width", "height"), 1)}
    event = {"name": (0, text), "kind": (1, text), "track": (3, whole), "label": (2, text)}
    return {
        "tracks": view("detections", cells[6], track=(6, whole), label=(0, text), **numbers),
        "events": view("events", "r.events", **event, dwell=(4, real)),
    }
