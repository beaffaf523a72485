"""A job's state says whether it gave anything."""

from skerry.storage.jobs import jobs
from skerry.storage.queue import control


def _ran(local_jobs, job_id):
    while local_jobs.runner.run_next(job_id=job_id):
        pass
    return jobs.get(local_jobs.database, job_id)


def test_a_job_of_corrupt_files_fails_until_one_is_mended(local_jobs):
    first, *others = sorted(local_jobs.photos.iterdir())
    sound = first.read_bytes()
    for photo in (first, *others):
        photo.write_bytes(b"not an image")

    job = _ran(local_jobs, local_jobs.listed())
    assert (job.state, job.counts.failed, job.is_complete) == ("failed", 5, True)
    assert job.error.startswith("every item failed")

    first.write_bytes(sound)
    control.retry(local_jobs.database, job.id, here=True)
    job = _ran(local_jobs, job.id)
    assert (job.state, job.error, job.counts.ok, job.counts.failed) == ("succeeded", None, 1, 4)
