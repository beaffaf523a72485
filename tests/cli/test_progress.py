from skerry.analysis.progress import Pace
from skerry.schema.records import Counts, Job


def job_at(ok, failed=0, listed=True):
    counts = Counts(sources=1000, sources_done=ok + failed, skipped=0, ok=ok, failed=failed)
    return Job.model_construct(
        state="running", counts=counts, listed=listed, notice=None, progress=(ok + failed) / 1000
    )


def test_progress_gives_the_rate_the_time_left_and_the_failures():
    pace = Pace()
    pace.describe(job_at(100), now=50.0)

    line = pace.describe(job_at(198, failed=2), now=55.0)

    assert line == "200/1,000 files  20.0 items/s  0:00:40 left  2 failed"


def test_no_time_is_promised_while_files_are_still_being_found():
    pace = Pace()
    pace.describe(job_at(100, listed=False), now=0.0)

    assert pace.describe(job_at(200, listed=False), now=1.0) == (
        "200/1,000+ files  100.0 items/s  0 failed"
    )
