"""The views, which are there for those who query the database themselves."""

_PLACE = "r.id AS item_id, r.job_id, j.name AS job_name, r.source, r.frame, r.time"
_RESULTS = "FROM results r JOIN jobs j ON j.id = r.job_id"


def definitions(dialect: str) -> dict[str, str]:
    """The query of each view."""
    if dialect == "sqlite":
        length, elements, number = "json_array_length", "json_each(r.detections) d", "d.key"
        label, *rest = (f"json_extract(d.value, '$[{place}]')" for place in range(6))
    else:
        length, number = "jsonb_array_length", "d.place - 1"
        elements = "jsonb_array_elements(r.detections) WITH ORDINALITY d(value, place)"
        label, *rest = (f"d.value ->> {place}" for place in range(6))
    named = zip(rest, ("score", "x", "y", "width", "height"), strict=True)
    numbers = ", ".join(f"CAST({value} AS double precision) AS {name}" for value, name in named)
    return {
        "items": f"SELECT {_PLACE}, r.width, r.height, r.status, r.error, "
        f'coalesce({length}(r.detections), 0) AS detections, r.outputs, r."columns", '
        f"r.decode_ms, r.run_ms {_RESULTS} WHERE NOT j.deleted",
        "detections": f"SELECT {_PLACE}, {number} AS number, CAST({label} AS text) AS label, "
        f"{numbers} {_RESULTS} CROSS JOIN {elements} WHERE NOT j.deleted",
    }
