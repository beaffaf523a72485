from types import SimpleNamespace

from skerry.analysis.progress import Pace


def test_a_stage_that_writes_no_rows_still_tells_the_time_left():
    counts = SimpleNamespace(ok=0, failed=0, sources=1, sources_done=0)
    pace = Pace()

    for now, progress in ((0, 0.1), (5, 0.2)):
        job = SimpleNamespace(
            counts=counts, notice=None, state="running", listed=True, progress=progress
        )
        text = pace.describe(job, now)

    assert text == "0/1 files  0:00:40 left  0 failed"
