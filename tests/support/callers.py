"""An API with two callers, a planner and a worker in the test's process."""

import json

from fastapi.testclient import TestClient

from skerry.scheduler.api.app import create_app
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.tokens import local_token
from skerry.scheduler.jobs.planner import plan
from skerry.schema.devices import parse_device
from skerry.schema.settings import Settings
from skerry.storage import tokens
from skerry.storage.jobs import jobs
from skerry.worker.jobs.runner import Runner
from tests.support.photos import mean_graph


class Callers:
    """`owner` has the token `local`, and `guest` one from `skerry token create`."""

    def __init__(self):
        self.settings = Settings.load()
        resources = Resources.open(self.settings)
        self.database, self.app = resources.database, create_app(resources)
        self.graph = json.loads(mean_graph().to_json())
        self.owner = self.client(local_token(self.settings, self.database))
        self.guest = self.client(self.new_token())

    def new_token(self, **options):
        name = f"guest-{len(tokens.listed(self.database))}"
        return tokens.create(self.database, name, **options)

    def client(self, token):
        return TestClient(self.app, headers={"Authorization": f"Bearer {token}"})

    def submit(self, http, *inputs, **job):
        given = {"inputs": list(map(str, inputs))} if inputs else {}
        return http.post("/v1/jobs", json={"graph": self.graph, **given, **job})

    def upload_list(self, *entries):
        text = "".join(f"{entry}\n" for entry in entries)
        return self.guest.put("/v1/media/list.txt", content=text).json()["source"]

    def finish(self, job_id):
        """The job's rows, once it has been listed and run."""
        self.work_off(job_id)
        return self.owner.get(f"/v1/jobs/{job_id}/results").json()["results"]

    def work_off(self, job_id):
        plan(self.database, job_id, jobs.spec_of(self.database, job_id), 60)
        runner = Runner(self.settings, "worker", parse_device("cpu"), 1)
        try:
            while runner.run_next(job_id=job_id):
                pass
        finally:
            runner.database.close()

    def run(self, http, *inputs, **job):
        """The job's id, and its rows."""
        answer = self.submit(http, *inputs, **job)
        assert answer.status_code == 201, answer.text
        return answer.json()["id"], self.finish(answer.json()["id"])
