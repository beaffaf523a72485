"""With no roots set, the service's working folder is open to the owner's tokens alone."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.access.policy import AccessPolicy
from skerry.scheduler.api.tokens import ensure_a_token, link_token
from skerry.schema.settings import Settings
from skerry.schema.uploads import stamp_of
from skerry.storage import tokens
from skerry.storage.db.database import Database


def statuses(rows):
    return [row["status"] for row in rows]


def test_a_guest_cannot_read_a_text_file_as_a_manifest(start):
    service = start()
    Path("notes.txt").write_text("the vault opens with 4711\n")

    there, missing = (service.submit(service.guest, name) for name in ("notes.txt", "other.txt"))

    assert (there.status_code, there.json().get("code")) == (403, "out_of_reach")
    assert "SKERRY_MEDIA_ROOTS" in there.text
    assert there.text.replace("notes", "other") == missing.text


def test_a_refusal_does_not_tell_where_a_link_leads(start, tmp_path):
    service = start()
    (tmp_path / "merger/plans").mkdir(parents=True)
    Path("link").symlink_to(tmp_path / "merger/plans")

    there, missing = (service.submit(service.guest, f"{name}/../a") for name in ("link", "none"))

    assert (there.status_code, there.text) == (403, missing.text)


def test_a_guests_upload_cannot_lead_into_the_folder(start):
    service = start()
    Path("notes.txt").write_text("the vault opens with 4711\n")
    photo = Path("photos/00000.png").absolute()
    uploaded = service.guest.put("/v1/media/a.png", content=photo.read_bytes()).json()["source"]
    service.run(service.owner, photo)  # Its row must not be reused.

    _, rows = service.run(
        service.guest, service.upload_list(photo, Path("notes.txt").absolute(), uploaded)
    )

    assert statuses(rows) == ["failed", "failed", "ok"]
    assert "4711" not in str(rows)


def test_each_of_the_owners_tokens_gets_the_folder(start):
    service = start(token="the-operators-own-secret")

    with link_token(service.settings) as link:
        for http in (service.owner, *map(service.client, (link, "the-operators-own-secret"))):
            assert service.submit(http, "photos").status_code == 201


def test_named_roots_are_open_to_guests(start):
    service = start(media_roots="photos")

    assert statuses(service.run(service.guest, "photos")[1]) == ["ok"]


def test_a_name_does_not_make_a_token_the_owners(start):
    database = Database(Settings.load().database())
    named = tokens.create(database, "local")
    database.close()
    service = start()
    ensure_a_token(service.settings, service.database)

    assert service.submit(service.client(named), "photos").status_code == 403
    assert service.submit(service.owner, "photos").status_code == 201


def test_the_unmarked_token_in_the_state_folder_is_the_owners(start):
    settings = Settings.load()
    database = Database(settings.database())
    settings.token_file.write_text(secret := tokens.create(database, "local"))

    ensure_a_token(settings, database)

    assert tokens.find(database, secret).owner
    database.close()


def test_a_guest_is_not_told_whether_a_file_exists(start):
    service = start()
    path = str(Path("photos/00000.png").absolute())
    asked = {"paths": [{"path": path, "stamp": stamp_of(path)}]}

    answers = [
        h.post("/v1/uploads/seen", json=asked).json() for h in (service.owner, service.guest)
    ]

    assert answers == [{"seen": [True]}, {"seen": [False]}]


@pytest.mark.parametrize("folder", ["photos", "missing"])
def test_a_guest_cannot_name_the_folder_in_a_dataset_or_a_schedule(start, folder):
    service = start()
    service.owner.post("/v1/datasets", json={"name": "own", "inputs": ["photos"]})
    nightly = {"name": "n", "cron": "0 2 * * *", "job": {"graph": service.graph}}

    answers = [
        service.guest.post("/v1/datasets", json={"name": "d", "inputs": [folder]}),
        service.guest.post("/v1/schedules", json=nightly | {"dataset": "own"}),
        service.guest.post(
            "/v1/schedules", json=nightly | {"job": {"graph": service.graph, "inputs": [folder]}}
        ),
        service.submit(service.guest, dataset="own"),
    ]

    assert [answer.status_code for answer in answers] == [403] * 4


def test_the_owner_does_not_lend_the_folder_to_a_guests_job_or_dataset(start):
    service = start()
    listed = service.upload_list(Path("photos/00000.png").absolute())
    job_id, _ = service.run(service.guest, listed)
    service.guest.post("/v1/datasets", json={"name": "lure", "inputs": [listed]})

    assert service.owner.post(f"/v1/jobs/{job_id}/retry").status_code == 200

    assert statuses(service.finish(job_id)) == ["failed"]
    assert statuses(service.run(service.owner, dataset="lure")[1]) == ["failed"]


def test_a_guest_sees_the_owners_job_but_cannot_run_it_again(start):
    service = start()
    Path("photos/torn.png").write_bytes(b"torn")
    job_id, rows = service.run(service.owner, "photos")
    reader = service.client(service.new_token(role="read"))

    assert service.guest.post(f"/v1/jobs/{job_id}/retry").status_code == 403

    picture = reader.get(f"/v1/jobs/{job_id}/picture", params={"source": rows[0]["source"]})
    assert picture.headers["content-type"] == "image/jpeg"
    Path("photos/torn.png").write_bytes(Path("photos/00000.png").read_bytes())
    service.owner.post(f"/v1/jobs/{job_id}/retry")
    assert statuses(service.finish(job_id)) == ["ok", "ok"]


RULES = "* a.example a.example:81 b.a.example b.a.example:82 *.example *.example:81 *.a.example"
RULES += " [::1] [::1]:81 s3://* s3://one s3://two gs://* hf://one"
HOSTS = ["a.example", "b.a.example", "c.example", "other", "[::1]"]
PLACES = [f"http://{host}{port}/x" for host in HOSTS for port in ("", ":81", ":82")]
PLACES += ["s3://one/x", "s3://two/x", "s3://three/x", "gs://one/x", "hf://one/net/x"]
FOLDERS = ["/", "/no-a", "/no-a/b", "/no-a/bc", "/no-d"]
PLACES += [f"{folder}/x" for folder in FOLDERS[1:]]
reaches = st.builds(
    AccessPolicy,
    roots=st.lists(st.sampled_from(FOLDERS), max_size=3).map(tuple),
    hidden=st.lists(st.sampled_from(FOLDERS[2:]), max_size=1).map(tuple),
    hosts=st.lists(st.sampled_from(RULES.split()), max_size=6).map(tuple),
)


@given(reaches, reaches)
def test_two_limits_together_allow_just_what_both_do(one, other):
    both = one.within(other)

    allowed = [place for place in PLACES if not (one.refusal(place) or other.refusal(place))]
    assert [place for place in PLACES if not both.refusal(place)] == allowed
