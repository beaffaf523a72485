"""The views, which are there for those who query the database themselves."""

# A shared row has an id of its own in each job.
_ID = (
    "r.id + coalesce(l.item_shift, "
    "CASE WHEN l.commit_id IS NULL THEN 0 ELSE CAST(l.job_key AS bigint) << 40 END)"
)
_PLACE = f"{_ID} AS item_id, j.id AS job_id, j.name AS job_name, s.source, r.frame, r.time"
_ROWS = (
    'FROM jobs j JOIN result_links l ON l.job_key = j."key" '
    "JOIN result_sets s ON s.id = l.set_id JOIN result_rows r ON r.set_id = l.set_id"
)
_OF_ANSWERS = "FROM schedule_days c JOIN jobs j ON j.id = c.job "
_LIVE = "WHERE NOT j.deleted"


def each_of(dialect: str, column: str) -> tuple[str, str, list[str]]:
    """SQL for a row's packed `detections` or `events`: their table, a number from 0, the cells."""
    if dialect == "sqlite":
        cells = [f"json_extract(d.value, '$[{place}]')" for place in range(7)]
        return f"json_each(r.{column}) d", "d.key", cells
    cells = [f"d.value ->> {place}" for place in range(7)]
    return f"jsonb_array_elements(r.{column}) WITH ORDINALITY d(value, place)", "d.place - 1", cells


def definitions(dialect: str) -> dict[str, str]:
    """The query of each view."""
    if dialect == "sqlite":
        length = "json_array_length"
        of_frame = "json_extract(e.frames, '$.\"' || r.frame || '\"')"
    else:
        length = "jsonb_array_length"
        of_frame = "e.frames -> CAST(r.frame AS text)"
    elements, number, (label, *rest, track) = each_of(dialect, "detections")
    events, _, (name, kind, its_label, its_track, dwell, *_) = each_of(dialect, "events")
    named = zip(rest, ("score", "x", "y", "width", "height"), strict=True)
    numbers = ", ".join(f"CAST({value} AS double precision) AS {name}" for value, name in named)
    columns = (
        f'(SELECT coalesce(e."columns", {of_frame}) FROM source_entries e WHERE e.id = '
        "(SELECT m.entry_id FROM job_sources m WHERE m.job_key = l.job_key AND m.number = l.number)"
        ') AS "columns"'
    )
    views = {
        "items": f"SELECT {_PLACE}, r.width, r.height, r.status, r.error, "
        f"coalesce({length}(r.detections), 0) AS detections, r.outputs, {columns}, "
        f"r.decode_ms, r.run_ms, j.day, j.model {_ROWS} {_LIVE}",
        "detections": f"SELECT {_PLACE}, {number} AS number, CAST({label} AS text) AS label, "
        f"{numbers}, {columns}, j.day, j.model {_ROWS} CROSS JOIN {elements} {_LIVE}",
        "tracks": f"SELECT {_PLACE}, {number} AS number, CAST({track} AS bigint) AS track, "
        f"CAST({label} AS text) AS label, {numbers}, {columns}, j.day, j.model {_ROWS} "
        f"CROSS JOIN {elements} {_LIVE} AND {track} IS NOT NULL",
        "events": f"SELECT {_PLACE}, {number} AS number, CAST({name} AS text) AS name, "
        f"CAST({kind} AS text) AS kind, CAST({its_track} AS bigint) AS track, "
        f"CAST({its_label} AS text) AS label, CAST({dwell} AS double precision) AS dwell, "
        f"{columns}, j.day, j.model {_ROWS} CROSS JOIN {events} {_LIVE} AND r.events IS NOT NULL",
        "results": f"SELECT {_ID} AS id, j.id AS job_id, s.source, r.frame, r.time, r.width, "
        f"r.height, r.status, r.error, r.outputs, r.detections, {columns}, r.decode_ms, "
        f"r.decoder, r.decode_scale, r.run_ms, r.provenance_id {_ROWS} {_LIVE}",
        "sources": 'SELECT j.id AS job_id, m.number, e.source, e."columns", m.address, '
        "coalesce((SELECT s.fingerprint FROM result_sets s WHERE s.source = e.source AND "
        "(SELECT 1 FROM result_links l WHERE l.job_key = m.job_key AND l.set_id = s.id) = 1), "
        'e.fingerprint) AS fingerprint FROM jobs j JOIN job_sources m ON m.job_key = j."key" '
        f"JOIN source_entries e ON e.id = m.entry_id {_LIVE}",
    }
    # Spelt out, since PostgreSQL would not let a migration replace a view that another rests on.
    for name in ("items", "detections", "tracks", "events"):
        query = views[name].replace("SELECT ", "SELECT c.schedule, ", 1)
        views[f"current_{name}"] = query.replace("FROM jobs j ", _OF_ANSWERS, 1)
    return views
