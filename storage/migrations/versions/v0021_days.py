"""Gives schedules revisions, and each of their days one current answer."""

import json
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import MOMENT, optional, reference, required

revision = "0021"
down_revision = "0020"

_COUNTS = ("new", "changed", "unchanged", "deferred", "ok", "reused", "failed")
_RUNS = sa.table(
    "runs",
    *map(sa.column, ("id", "schedule", "trigger", "state", "job", "turn", "revision", *_COUNTS)),
    *(sa.column(name, sa.Date) for name in ("first_day", "day")),
    *(sa.column(name, MOMENT) for name in ("created_at", "finished_at")),
    sa.column("undated", sa.Boolean),
)


def upgrade() -> None:
    for column in (
        *_starting("1", number=sa.Integer),
        *optional(upstream=sa.Text, ticked_at=MOMENT),
    ):
        op.add_column("schedules", column)
    for column in (
        *optional(revision=sa.Integer, listing=sa.Text, tallies=sa.JSON, lost=sa.Text),
        *optional(detections=sa.BigInteger),
        *_starting("0", turn=sa.Integer),
        *_starting(sa.false(), undated=sa.Boolean, emptied=sa.Boolean),
    ):
        op.add_column("runs", column)
    op.create_table(
        "schedule_revisions",
        *required(schedule=sa.Text, number=sa.Integer, spec=sa.JSON, graph_digest=sa.Text),
        *required(confined=sa.Boolean, created_at=MOMENT),
        *optional(asked=sa.JSON, files=sa.JSON, reach=sa.JSON, restores=sa.Integer),
        sa.PrimaryKeyConstraint("schedule", "number", name="pk_schedule_revisions"),
        reference("schedule_revisions", "graph_digest", "graphs.digest"),
        _of_a_schedule("schedule_revisions"),
    )
    days = op.create_table(
        "schedule_days",
        *required(schedule=sa.Text, day=sa.Date),
        *optional(job=sa.Text, answer_run=sa.BigInteger, answered_at=MOMENT, mark=sa.Text),
        *optional(followed=sa.Text, last_run=sa.BigInteger),
        *_starting("0", answer_turn=sa.Integer, turns=sa.Integer),
        *_starting(sa.false(), undated=sa.Boolean, look=sa.Boolean, owed=sa.Boolean),
        sa.PrimaryKeyConstraint("schedule", "day", name="pk_schedule_days"),
        _of_a_schedule("schedule_days"),
    )
    copied = "spec, graph_digest, files, confined, reach, created_at"
    op.execute(
        f"INSERT INTO schedule_revisions (schedule, number, {copied}) "
        f"SELECT name, 1, {copied} FROM schedules"
    )
    op.execute(
        "UPDATE schedules SET ticked_at = "
        "coalesce((SELECT max(tick) FROM runs WHERE schedule = schedules.name), created_at)"
    )
    _fill_in(op.get_bind(), days)
    op.drop_table("deferred_files")
    for name, query in _views(op.get_bind().dialect.name == "sqlite").items():
        op.get_bind().exec_driver_sql(f"CREATE VIEW {name} AS {query}")


def _views(on_sqlite: bool) -> dict[str, str]:
    place = (
        "c.schedule, r.id + coalesce(l.item_shift, "
        "CASE WHEN l.commit_id IS NULL THEN 0 ELSE CAST(l.job_key AS bigint) << 40 END) "
        "AS item_id, j.id AS job_id, j.name AS job_name, s.source, r.frame, r.time"
    )
    rows = (
        "FROM schedule_days c JOIN jobs j ON j.id = c.job "
        'JOIN result_links l ON l.job_key = j."key" '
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
        "current_items": f"SELECT {place}, r.width, r.height, r.status, r.error, "
        f"coalesce({length}(r.detections), 0) AS detections, r.outputs, {columns}, "
        f"r.decode_ms, r.run_ms, j.day, j.model {rows} WHERE NOT j.deleted",
        "current_detections": f"SELECT {place}, {number} AS number, "
        f"CAST({label} AS text) AS label, "
        f"{numbers}, {columns}, j.day, j.model {rows} CROSS JOIN {elements} WHERE NOT j.deleted",
    }


def _starting(default: Any, **types: type) -> list[sa.Column[Any]]:
    return [sa.Column(n, kind, nullable=False, server_default=default) for n, kind in types.items()]


def _of_a_schedule(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        ["schedule"], ["schedules.name"], name=f"fk_{table}_schedule", ondelete="CASCADE"
    )


def _fill_in(connection: sa.Connection, days: sa.Table) -> None:
    specs = sa.text(
        "SELECT s.name, CAST(coalesce(d.spec, s.spec) AS text) FROM schedules s "
        "LEFT JOIN datasets d ON d.name = s.dataset"
    )
    for name, text in connection.execute(specs).all():
        spec = json.loads(text)
        undated = not any("{date" in each for each in spec.get("job", spec).get("inputs", ()))
        its = sa.select(_RUNS).where(_RUNS.c.schedule == name).order_by(_RUNS.c.id)
        runs = connection.execute(its).all()
        for run in runs:
            if run.state == "waiting" and run.first_day < run.day:
                _split(connection, run, undated)
        started = [run for run in runs if run.job]
        if rows := list(_days(connection, started, undated)):
            connection.execute(days.insert(), rows)


def _span(run: Any) -> list[Any]:
    return [run.first_day + timedelta(days=n) for n in range((run.day - run.first_day).days + 1)]


def _split(connection: sa.Connection, run: Any, undated: bool) -> None:
    """From now on a run has one day."""
    same = {name: getattr(run, name) for name in ("schedule", "trigger", "state", "created_at")}
    for day in [] if undated else _span(run)[:-1]:
        values = same | dict.fromkeys(_COUNTS, 0) | {"first_day": day, "day": day}
        connection.execute(_RUNS.insert().values(values))
    connection.execute(_RUNS.update().where(_RUNS.c.id == run.id).values(first_day=run.day))


def _days(connection: sa.Connection, runs: Sequence[Any], undated: bool) -> Iterator[Any]:
    """A job that may have the files of other days can be no day's answer: its turn is -1."""
    none = dict.fromkeys(("job", "answer_run", "answered_at", "mark"))
    none_yet = none | {"answer_turn": 0, "undated": False}
    days: dict[Any, dict[str, Any]] = {}
    left_by: set[Any] = set()  # The days whose deferred files the next run took.
    for run in runs:
        covered = [run.day] if undated else _span(run)
        is_mixed = not undated and bool(left_by | set(covered) != {run.day})
        for day in covered:
            row = days.setdefault(
                day, none_yet | {"schedule": run.schedule, "day": day, "turns": 0}
            )
            is_owed = not undated and bool(run.deferred or (is_mixed and run.state == "running"))
            row |= {"last_run": run.id, "turns": row["turns"] + 1, "owed": is_owed}
        turn = -1 if is_mixed else days[run.day]["turns"]
        values = {"turn": turn, "undated": undated, "revision": 1}
        connection.execute(_RUNS.update().where(_RUNS.c.id == run.id).values(values))
        if run.state == "succeeded" and not is_mixed and run.ok:
            for row in days.values() if undated else ():
                row |= none_yet
            days[run.day] |= {"job": run.job, "answer_run": run.id, "answer_turn": turn}
            days[run.day] |= {"answered_at": run.finished_at, "mark": run.job, "undated": undated}
        if run.state in ("succeeded", "empty"):
            left_by = set()
        if run.deferred:
            left_by |= set(covered)
    yield from days.values()
