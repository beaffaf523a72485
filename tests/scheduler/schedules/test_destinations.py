"""A schedule has its export's place to itself."""

import pytest

from skerry.errors import ConflictError
from skerry.schema.schedules import ScheduleChanges


def test_a_second_schedule_of_one_job_file_cannot_replace_the_firsts_rows(nights):
    lake = f"{nights.folder}/lake/{{date}}"
    nights.add(job={"export": lake})
    nights.add(job={"export": lake}, replace=True, lookback=2)

    for same in (lake, f"{lake}/", f"{lake}/results.jsonl", lake.replace("}", ":%Y-%m-%d}")):
        with pytest.raises(ConflictError, match="the schedule cams writes there"):
            nights.add("candidate", {"export": same})
    nights.add("table", {"export": {"to": lake, "format": "csv"}})
    for name in ("one", "two"):
        nights.add(name, {"export": f"{nights.folder}/lake/{{job}}"})


def test_a_rollback_cannot_return_to_a_place_that_another_has_taken(nights):
    old, new = (f"{nights.folder}/{name}/{{date}}" for name in ("old", "new"))
    nights.add(job={"export": old})
    nights.schedules.revise("cams", ScheduleChanges.of({"export": new}))
    nights.add("heir", {"export": old})

    with pytest.raises(ConflictError, match="the schedule heir writes there"):
        nights.schedules.rollback("cams")
