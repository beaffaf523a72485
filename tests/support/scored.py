"""Findings and truths that are small enough to score by hand, and jobs that hold them."""

import json

from skerry.analysis.evaluation.items import Findings, Item, Thing
from skerry.analysis.evaluation.scoring import evaluate
from skerry.schema.evaluations import Scoring
from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from skerry.storage.results.result_rows import NewResult, Provenance
from skerry.worker.interface.sources import open_source
from tests.support.queue import claim

SIZE = 200, 100
LEFT, RIGHT = (10, 20, 40, 50), (120, 10, 60, 80)
ROLES = {"boxes": "boxes", "labels": "labels", "scores": "scores"}


def item(source, *found, frame=0, size=SIZE, **more):
    """Each finding is a `Thing`, or its first fields."""
    things = [each if isinstance(each, Thing) else Thing(*each) for each in found]
    return Item(str(source), frame, size, things, **more)


def scored(items, truth, has=("boxes",), label=None, rename=None, **job):
    findings = Findings("job", items, set(has), **job)
    return evaluate(findings, Scoring.parse(truth, label, rename), open_source).report(None)


def coco(path, images, classes=("cat", "dog"), size=SIZE):
    """`images` has each name's objects: a class, a box, and any further fields."""
    ids = {name: 10 * number for number, name in enumerate(classes, 1)}
    data = {"images": [], "annotations": []}
    for number, (name, objects) in enumerate(images.items(), 7):
        data["images"].append(
            {"id": number, "file_name": name, "width": size[0], "height": size[1]}
        )
        for label, box, *more in objects:
            entry = {"id": len(data["annotations"]) + 1, "image_id": number, "iscrowd": 0}
            entry |= {"category_id": ids[label], "bbox": list(box), "area": box[2] * box[3]}
            data["annotations"].append(entry | dict(*more))
    data["categories"] = [{"id": number, "name": name} for name, number in ids.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))
    return path


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def stored_job(database, found, columns=None, roles=ROLES, sizes=None):
    """An ended job's id. `found` has each source's findings: a label, a box and a score."""
    rows = {}
    for source, some in found.items():
        outputs = {
            name: [each[n] for each in some] for n, name in enumerate(("labels", "boxes", "scores"))
        }
        outputs = {name: outputs[name] for name in roles}
        width, height = sizes[source] if sizes else SIZE
        rows[str(source)] = NewResult(
            str(source), frame=0, width=width, height=height, outputs=outputs
        )
    document = json.dumps({"outputs": [{"name": name} for name in roles]})
    digest = f"sha256:{len(roles):064}"
    job = jobs.create(database, JobSpec(graph=digest), document, queue="scored", roles=roles)
    listed = dict.fromkeys(rows) | (columns or {})
    planning.add_sources(database, job.id, listed, {}, last=True, lease_seconds=60)
    made = Provenance(digest, True, "cpu", "worker", {}, {})
    while lease := claim(database, queue="scored"):
        some = [rows[source] for source in lease.sources]
        commits.commit(database, lease, commits.Outcome(some, made, len(some), 0.0001))
    return job.id
