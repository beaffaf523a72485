"""A service in the test's process that several projects share."""

import json

import cv2
import numpy as np

import skerry
from skerry import ops
from skerry.storage import tokens
from tests.support.callers import Callers


def photo(seed):
    """Noise, so that it is too large for a row, and no two are alike."""
    pixels = np.random.default_rng(seed).integers(0, 256, (48, 64, 3), np.uint8)
    return cv2.imencode(".png", pixels)[1].tobytes()


class Teams(Callers):
    def __init__(self):
        super().__init__()
        image = skerry.Image("image")
        blurred = skerry.Graph([image], {"soft": ops.median_blur(image, size=3)})
        self.graph = json.loads(blurred.to_json())

    def member(self, project, role="admin", **options):
        name = f"{project}-{role}-{len(tokens.listed(self.database))}"
        http = self.client(
            tokens.create(self.database, name, project=project, role=role, **options)
        )
        http.name = name
        return http

    def upload(self, http, seed, name="photo.png"):
        answer = http.put(f"/v1/media/{name}", content=photo(seed))
        assert answer.status_code == 201, answer.text
        return answer.json()

    def run(self, http, *inputs, **job):
        """The job as it ended, and its rows."""
        job_id = self.start(http, *inputs, **job)
        self.work_off(job_id)
        return http.get(f"/v1/jobs/{job_id}").json(), self.rows(http, job_id)

    def start(self, http, *inputs, **job):
        answer = self.submit(http, *inputs, **job)
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    def rows(self, http, job_id):
        return http.get(f"/v1/jobs/{job_id}/results").json()["results"]
