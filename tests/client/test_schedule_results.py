"""The current rows of a schedule's days, through the client and the API."""

import pyarrow.parquet as pq
import pytest

import skerry
from tests.support.photos import mean_graph, write_images


@pytest.mark.slow
def test_days_are_read_exported_and_compared_together(service, tmp_path):
    days = {"2026-03-01": 2, "2026-03-02": 3}
    for day, count in days.items():
        for camera in ("north", "south"):
            write_images(tmp_path / "cams" / camera / day, count)
    inputs = tmp_path / "cams/{camera}/{date}"
    with skerry.Client(service.url, service.token) as client:
        schedules = client.schedules
        for name, first in (("whole", "2026-03-01"), ("partial", "2026-03-02")):
            schedules.add(name, mean_graph(), inputs, cron="@yearly", settle_seconds=0)
            for run in schedules.backfill(name, first, "2026-03-02"):
                schedules.wait(run)
        schedules.wait(schedules.run_now("whole", "2026-03-01"))  # It must not count twice.

        rows = list(schedules.results("whole", where={"camera": "north"}))
        schedules.export("whole", tmp_path / "out/week.parquet", "2026-03-01", "2026-03-07")
        diff = schedules.diff("whole", "partial")
        with pytest.raises(skerry.errors.NotFoundError, match="no answer"):
            schedules.export("whole", tmp_path / "none.csv", "2026-04-01")
        for name in ("whole", "partial"):
            schedules.remove(name)

    assert [row["day"] for row in rows] == ["2026-03-01"] * 2 + ["2026-03-02"] * 3
    table = pq.read_table(tmp_path / "out/week.parquet").to_pydict()
    assert table["day"] == ["2026-03-01"] * 4 + ["2026-03-02"] * 6
    assert (diff.items, diff.agreement) == (6, 1)
    assert diff.notes == ["Only whole has an answer for 2026-03-01."]
