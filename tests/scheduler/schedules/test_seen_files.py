"""Which files a run counts as changed."""

import os

from sqlalchemy import update

from skerry.storage.tables import SeenFileRow
from tests.scheduler.schedules.test_runs import night, photo
from tests.support.schedules import new_schedule


def test_other_content_counts_and_a_fingerprint_of_size_and_time_alone_does_not(database, tmp_path):
    photo(path := tmp_path / "cams/a.jpg")
    new_schedule(database, "2027-05-02", inputs=tmp_path / "cams")
    night(database, 2)
    with database.write() as connection:
        connection.execute(update(SeenFileRow).values(fingerprint=f"5:{10**18}"))

    same, _ = night(database, 3)
    path.write_bytes(b"other")
    os.utime(path, (1e9, 1e9))
    replaced, _ = night(database, 4)

    assert [(r.counts.changed, r.counts.unchanged) for r in (same, replaced)] == [(0, 1), (1, 0)]
