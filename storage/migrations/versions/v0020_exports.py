"""Gives jobs a day, a model and an export, and adds the first two and the columns to the views."""

import json

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import MOMENT, optional, required

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    for column in (
        *optional(day=sa.Date, model=sa.Text, export_to=sa.Text, export_turn=sa.Integer),
        *optional(export_state=sa.Text),
        *_from_zero(export_attempts=sa.Integer),
        *optional(export_due=sa.Double, export_error=sa.Text, exported_at=MOMENT),
    ):
        op.add_column("jobs", column)
    op.create_index("ix_jobs_export_due", "jobs", ["export_due"])
    op.create_table(
        "export_places",
        *required(place=sa.Text),
        *_from_zero(drawn=sa.Integer, begun=sa.Integer, delivered=sa.Integer),
        *optional(file=sa.Text, schedule=sa.Text),
        *_from_zero(token=sa.Integer, expires=sa.Double),
        sa.PrimaryKeyConstraint("place", name="pk_export_places"),
    )
    _fill_in(op.get_bind())
    for name, query in _views(op.get_bind().dialect.name == "sqlite").items():
        op.execute(f"DROP VIEW {name}")
        op.get_bind().exec_driver_sql(f"CREATE VIEW {name} AS {query}")


def _from_zero(**types: type) -> list[sa.Column[int]]:
    return [sa.Column(n, type_, nullable=False, server_default="0") for n, type_ in types.items()]


def _fill_in(connection: sa.Connection) -> None:
    days = connection.execute(sa.text("SELECT job, day FROM runs WHERE job IS NOT NULL"))
    if rows := [{"job": job, "day": day} for job, day in days]:
        connection.execute(sa.text("UPDATE jobs SET day = :day WHERE id = :job"), rows)
    used = "SELECT id, CAST(networks AS text) FROM jobs WHERE networks IS NOT NULL"
    rows = []
    for job, text in connection.execute(sa.text(used)):
        networks = sorted((json.loads(text) or {}).items())
        models = (str(network.get("model", "")).partition("?")[0] for _, network in networks)
        rows.append({"job": job, "model": ", ".join(dict.fromkeys(models)) or None})
    if rows:
        connection.execute(sa.text("UPDATE jobs SET model = :model WHERE id = :job"), rows)


def _views(on_sqlite: bool) -> dict[str, str]:
    place = (
        "r.id + coalesce(l.item_shift, "
        "CASE WHEN l.commit_id IS NULL THEN 0 ELSE CAST(l.job_key AS bigint) << 40 END) "
        "AS item_id, j.id AS job_id, j.name AS job_name, s.source, r.frame, r.time"
    )
    rows = (
        'FROM jobs j JOIN result_links l ON l.job_key = j."key" '
        "JOIN result_sets s ON s.id = l.set_id JOIN result_rows r ON r.set_id = l.set_id"
    )
    if on_sqlite:
        length, elements, number = "json_array_length", "json_each(r.detections) d", "d.key"
        label, *rest = (f"json_extract(d.value, '$[{at}]')" for at in range(6))
        of_frame = "json_extract(e.frames, '$.\"' || r.frame || '\"')"
    else:
        length, number = "jsonb_array_length", "d.place - 1"
        elements = "jsonb_array_elements(r.detections) WITH ORDINALITY d(value, place)"
        label, *rest = (f"d.value ->> {at}" for at in range(6))
        of_frame = "e.frames -> CAST(r.frame AS text)"
    named = zip(rest, ("score", "x", "y", "width", "height"), strict=True)
    numbers = ", ".join(f"CAST({value} AS double precision) AS {name}" for value, name in named)
    columns = (
        f'(SELECT coalesce(e."columns", {of_frame}) FROM source_entries e WHERE e.id = '
        "(SELECT m.entry_id FROM job_sources m WHERE m.job_key = l.job_key AND m.number = l.number)"
        ') AS "columns"'
    )
    return {
        "items": f"SELECT {place}, r.width, r.height, r.status, r.error, "
        f"coalesce({length}(r.detections), 0) AS detections, r.outputs, {columns}, "
        f"r.decode_ms, r.run_ms, j.day, j.model {rows} WHERE NOT j.deleted",
        "detections": f"SELECT {place}, {number} AS number, CAST({label} AS text) AS label, "
        f"{numbers}, {columns}, j.day, j.model {rows} CROSS JOIN {elements} WHERE NOT j.deleted",
    }
