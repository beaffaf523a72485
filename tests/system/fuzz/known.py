"""Things that exist, and bodies that are valid. Generated ones seldom get past 404 and 422.

A route that takes a new kind of name or body needs an entry here.
"""

import re
from functools import cached_property
from itertools import count

from skerry.scheduler.api.tokens import browser_token
from skerry.scheduler.schedules.firing import Firing
from skerry.schema.records import JobState, Worker
from skerry.storage import tokens
from skerry.storage.db.database import now
from skerry.storage.jobs import jobs, workers
from skerry.storage.queue import leases
from skerry.storage.results.result_rows import NewResult
from tests.support.api import AUTHORIZED
from tests.support.counted import walk
from tests.support.models import channel_means
from tests.support.photos import mean_graph
from tests.support.queue import add_sources, claim, commit, job_with_artifact, names, new_job
from tests.support.scored import LEFT, stored_job
from tests.support.shown import job_with
from tests.support.tasks import color_detector
from tests.support.vectors import embedded, job_of

JSON, BYTES = "application/json", "application/octet-stream"
JOB = {"graph": "graph.json", "inputs": ["photos"]}
DATED = {"graph": "graph.json", "inputs": ["photos/{date}"]}
SCORING = {
    "/v1/jobs/{job_id}/evaluation": ["truth"],
    "/v1/jobs/{job_id}/evaluation/items": ["truth"],
    "/v1/jobs/{job_id}/comparison": ["truth", "other"],
    "/v1/jobs/{job_id}/diff": ["other"],
}
SEARCHES = ("/v1/jobs/{job_id}/search", "/v1/schedules/{name}/search")
CLIPS = ("/v1/jobs/{job_id}/clip", "/v1/jobs/{job_id}/clip/events")
CLIP = "/walk.mp4"


class Known:
    def __init__(self, api):
        self._api = api
        self._names = (f"known-{number}" for number in count())
        self._photo = next((api.media / "photos").iterdir())
        channel_means(api.media / "model.onnx")

    def headers(self, path, method):
        """A session is opened with a link's token, and closed with a browser's."""
        if path != "/v1/session":
            return AUTHORIZED
        if method.lower() == "post":
            secret = tokens.create(self._api.database, f"link-{next(self._names)}", owner=True)
        else:
            secret = browser_token(self._api.database)
        return {"Authorization": f"Bearer {secret}"}

    def body(self, path):
        """A media type and a valid body; no body for a route that has no entry."""
        photo = self._photo.read_bytes()
        name = next(self._names)
        return {
            "/v1/jobs": (JSON, JOB),
            "/v1/graphs": (BYTES, mean_graph().to_json().encode()),
            "/v1/models": (BYTES, (self._api.media / "model.onnx").read_bytes()),
            "/v1/media": (BYTES, photo),
            "/v1/media/{name}": (BYTES, photo),
            **dict.fromkeys(SEARCHES, (BYTES, photo)),
            "/v1/datasets": (JSON, {"name": name, "inputs": ["photos"]}),
            "/v1/schedules": (JSON, {"name": name, "job": DATED, "cron": "0 2 * * *"}),
            "/v1/schedules/{name}/backfill": (JSON, {"first": "2024-02-29"}),
            "/v1/drafts/text": (JSON, {"job": JOB}),
            "/v1/drafts/frame": (JSON, {"job": JOB}),
            "/v1/tokens": (JSON, {"name": name}),
        }.get(path, (JSON, {}))

    def query(self, path, method="get"):
        """The parameters that a route cannot do without."""
        if path in SEARCHES:
            return {"text": "a dog"} if method.lower() == "get" else {}
        if path in SCORING:
            given = {"truth": "folders", "other": self._scored}
            return {name: given[name] for name in SCORING[path]}
        return {
            **{route: {"source": CLIP} for route in CLIPS},
            "/v1/jobs/{job_id}/item": {"source": str(self._photo)},
            "/v1/jobs/{job_id}/picture": {"source": str(self._photo)},
            "/v1/jobs/{job_id}/mask": {"source": str(self._photo), "output": "mask"},
        }.get(path, {})

    def path_parameters(self, path):
        """Made anew for each operation, since some delete what they are given."""
        slots = re.findall(r"{(\w+)}", path)
        if not slots:
            return [{}]
        if path == "/v1/media/{digest}":
            return [{"digest": self._api.http.post("/v1/media", content=b"a").json()["digest"]}]
        if path == "/v1/schedules/{name}/rollback":
            return [{"name": self._revised_schedule()}]
        if path == "/v1/schedules/{name}/export":
            return [{"name": self._schedule_with_an_answer()}]
        if path == "/v1/schedules/{name}/search":
            return [{"name": self._schedule_with_an_answer({"none": "embedding"})}]
        if path in (*SEARCHES, "/v1/jobs/{job_id}/duplicates"):  # With no vector, no model loads.
            vectors = [embedded(name, [1, 0]) for name in names(2)]
            given = [vectors] * path.endswith("duplicates") + [[NewResult("/a.jpg", 0)]]
            return [{"job_id": job_of(self._api.database, rows)} for rows in given]
        if path in SCORING:
            return [{"job_id": self._scored}]
        if path in (*CLIPS, "/v1/jobs/{job_id}/totals"):
            return [{"job_id": walk(self._api.database, CLIP)}]
        if path == "/v1/jobs/{job_id}/draft":
            model = color_detector(self._api.media / "detector.onnx")
            job = {"task": "detect", "model": model, "inputs": ["photos"]}
            return [{"job_id": self._api.http.post("/v1/jobs", json=job).json()["id"]}]
        if self.query(path):
            row = NewResult(self._photo, 0, None, 12, 8, outputs={"mask": [[0, 1]]})
            return [{"job_id": job_with(self._api.database, [row])}]
        make = getattr(self, f"_{path.split('/')[2]}", list)
        return [dict(zip(slots, values, strict=False)) for values in make()]

    @cached_property
    def _scored(self):
        found = {"/cat/a.jpg": [("cat", LEFT, 0.9)], "/dog/b.jpg": [("cat", LEFT, 0.8)]}
        return stored_job(self._api.database, found)

    def _jobs(self):
        database = self._api.database
        done = new_job(database, names(3), queue="fuzz")
        while lease := claim(database, queue="fuzz"):
            commit(database, lease, color=[1.0, 2.0, 3.0])
        waiting, cancelled = (self._made("/v1/jobs")["id"] for _ in range(2))
        jobs.end(database, cancelled, JobState.CANCELLED)
        return [[cancelled], [done], [waiting]]

    def _artifacts(self):
        store = self._api.resources.artifacts
        stored = (store.put(b"numbers", suffix) for suffix in (".png", ".npy"))
        return [[job_with_artifact(self._api.database, each)] for each in stored]

    def _downloads(self):
        link = self._api.http.get(f"/v1/jobs/{self._jobs()[1][0]}/export-link").json()["url"]
        return [[link.rpartition("/")[2]]]

    def _graphs(self):
        return [[self._made("/v1/jobs")["graph"]]]

    def _media(self):
        return [["photo.png"]]

    def _tasks(self):
        return [["detect"]]

    def _tokens(self):
        return [[self._made("/v1/tokens")["name"]]]

    def _projects(self):
        return [[next(self._names)]]

    def _datasets(self):
        return [[self._made("/v1/datasets")["name"]]]

    def _schedules(self):
        name = self._made("/v1/schedules")["name"]
        run = self._api.http.post(f"/v1/schedules/{name}/runs").raise_for_status().json()
        return [[name, run["id"]]]

    def _revised_schedule(self):
        name = self._made("/v1/schedules")["name"]
        self._api.http.patch(f"/v1/schedules/{name}", json={"cron": "@daily"}).raise_for_status()
        return name

    def _schedule_with_an_answer(self, roles=None):
        database, ((name, run),) = self._api.database, self._schedules()
        Firing(database, self._api.resources.policy).tick(now())
        job = self._api.http.get(f"/v1/schedules/{name}/runs/{run}").json()["job"]
        with database.write() as connection:
            jobs.change(connection, job, roles=roles)
        add_sources(database, job, names(1), last=True)
        commit(database, leases.claim(database, "worker", 60, job_id=job), color=[1.0, 2.0, 3.0])
        return name

    def _workers(self):
        facts = {"device": "cpu", "hardware": "", "cores": "0", "processes": 1, "version": "1"}
        workers.report(self._api.database, Worker(name="w@host", started_at=now(), **facts), "fuzz")
        return [["w@host"]]

    def _made(self, route):
        return self._api.http.post(route, json=self.body(route)[1]).raise_for_status().json()
