"""A schedule's runs get the limits of the API that accepted it, whatever beat's are."""

from pathlib import Path

from sqlalchemy import update

from skerry.scheduler.schedules.firing import Firing
from skerry.schema.settings import Settings
from skerry.storage.db.database import now
from skerry.storage.schedules import schedules
from skerry.storage.tables import ScheduleRow
from tests.support.photos import write_images


def add(service, http, *inputs, **fields):
    job = {"graph": service.graph, "inputs": list(map(str, inputs))}
    body = {"name": "n", "cron": "0 2 1 1 *", "settle_seconds": 0, "job": job, **fields}
    assert http.post("/v1/schedules", json=body).status_code == 201


def run(service, beats_root):
    """The status of each row of a run."""
    number = service.owner.post("/v1/schedules/n/runs").json()["id"]
    Firing(service.database, Settings(media_roots=[str(beats_root)]).policy()).tick(now())
    job_id = service.owner.get(f"/v1/schedules/n/runs/{number}").json()["job"]
    return [row["status"] for row in service.finish(job_id)]


def test_a_beat_with_other_roots_runs_what_the_api_accepted(start, tmp_path):
    service = start(media_roots="photos")
    add(service, service.guest, "photos")

    assert run(service, tmp_path / "elsewhere") == ["ok"]


def test_a_beat_with_wider_roots_opens_nothing_more(start, tmp_path):
    service = start(media_roots="photos")
    write_images(tmp_path / "secret", 1)
    photos = [Path("photos/00000.png").absolute(), tmp_path / "secret/00000.png"]
    add(service, service.owner, service.upload_list(*photos))

    assert run(service, tmp_path) == ["ok", "failed"]


def test_a_guest_who_replaces_the_owners_dataset_gains_nothing(start):
    service = start()
    listed = service.upload_list(Path("photos/00000.png").absolute())
    service.owner.post("/v1/datasets", json={"name": "d", "inputs": ["photos"]})
    add(service, service.owner, dataset="d")
    assert run(service, ".") == ["ok"]

    service.guest.post("/v1/datasets?replace=true", json={"name": "d", "inputs": [listed]})

    assert run(service, ".") == ["failed"]


def test_a_schedule_without_stored_limits_has_beats_until_an_api_starts(start, tmp_path):
    service = start(media_roots="photos")
    add(service, service.owner, "photos")
    with service.database.write() as connection:
        connection.execute(update(ScheduleRow).values(reach=None))
    assert (run(service, "photos"), run(service, tmp_path / "elsewhere")) == (["ok"], [])

    schedules.adopt_unclaimed(service.database, service.settings.policy())
    schedules.adopt_unclaimed(service.database, Settings(media_roots=["/later"]).policy())

    assert run(service, tmp_path / "elsewhere") == ["ok"]
