"""An export from a service does not replace a file that the job read on this machine."""

import pytest

from skerry.errors import UsageError
from skerry.storage.jobs import jobs
from skerry.worker.media.listing.inputs import list_inputs
from skerry.worker.process.broker import queue_of
from tests.support.models import channel_means
from tests.support.photos import classify_graph, write_images
from tests.support.queue import add_sources, claim, commit, new_job


@pytest.mark.parametrize("folder", ["shared", "uploaded"])
@pytest.mark.parametrize("name", ["list.csv", "photos/00000.png", "model.onnx"])
def test_a_file_of_the_job_is_refused(client, resources, tmp_path, folder, name):
    write_images((root := tmp_path / folder) / "photos", 1)
    (root / "list.csv").write_text("path\nphotos/00000.png\n")
    networks = {"net": channel_means(root / "model.onnx")}
    job = client.submit({"graph": classify_graph(), "networks": networks}, root / "list.csv")
    listed = list_inputs(jobs.spec_of(resources.database, job.id))
    add_sources(resources.database, job.id, [each.source for each in listed], last=True)
    new_job(resources.database, [])  # It stores the graph that `commit` cites.
    commit(resources.database, claim(resources.database, queue=queue_of("cpu")))
    before = (root / name).read_bytes()

    with pytest.raises(UsageError, match=r"cannot write .*: it is (one of the job's|the model)"):
        client.export(job, root / name, format="csv")

    assert (root / name).read_bytes() == before
    (root / "earlier.csv").write_text("source,status\n")
    client.export(job, root / "earlier.csv")
