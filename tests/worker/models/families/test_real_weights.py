"""Tasks on published weights and real photos, against the answers of the models' own libraries."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.detect import average_precision, share_found
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.job import JobSpec
from tests.support.in_process import LocalJobs
from tests.support.pretrained import assert_same_boxes

pytestmark = pytest.mark.big
torch = pytest.importorskip("torch")
SIGLIP = "google/siglip-base-patch16-224"
WORDS = ["a living room", "Bear", "a stop-sign", "bed"]


@pytest.fixture
def coco():
    if "SKERRY_TEST_TRUTH" not in os.environ:
        pytest.skip("SKERRY_TEST_TRUTH does not name the folder of photos with known answers")
    return Path(os.environ["SKERRY_TEST_TRUTH"], "coco")


@pytest.fixture
def photos(coco):
    """Wide, upright and nearly square."""
    return sorted((coco / "images").iterdir())[:5]


@pytest.fixture
def run(tmp_path, monkeypatch, transformers):
    """From a task and some photos to their rows, in that order."""
    monkeypatch.delenv("SKERRY_MODEL_CACHE")  # Converting these takes minutes.
    jobs = LocalJobs(tmp_path)

    def run(task, photos, model=None, precision="f32", **options):
        tag = {"classify": "classifier", "detect": "detector", "embed": "embedder"}[task]
        job = {"task": task, "model": model and f"hf://{model}", "options": options}
        job |= {"networks": {tag: {"precision": precision}}, "images": {"color": "stored"}}
        spec = JobSpec.parse({**job, "inputs": photos})
        job_id = submit(jobs.database, spec, queue=None).id
        plan(jobs.database, job_id, spec, 60)
        rows = jobs.rows(jobs.finish(job_id))
        return sorted(rows, key=lambda row: row["source"])

    yield run
    jobs.database.close()


def opened(photo):
    return Image.open(photo).convert("RGB")


def assert_same_ranking(row, expected, slack=1e-3):
    assert row["outputs"]["labels"] == [each["label"] for each in expected]
    assert row["outputs"]["scores"] == pytest.approx([e["score"] for e in expected], rel=slack)


@pytest.mark.parametrize("precision", ["f32", "auto"])
def test_detr_finds_what_its_pipeline_does(run, coco, precision):
    rows = run("detect", sorted((coco / "images").iterdir()), precision=precision, threshold=0.05)

    found = {Path(row["source"]).name: row["detections"] for row in rows}
    figures = average_precision(coco, found), share_found(coco, found)
    print(f"{precision}: AP {figures[0]:.1f}, and {figures[1]:.1%} of the pipeline's boxes")
    assert figures[0] == pytest.approx(52.3, abs=1)
    assert figures[1] >= (0.98 if precision == "f32" else 0.9)


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_a_classifier_ranks_as_its_pipeline_does(run, transformers, photos, name):
    pipeline = transformers.pipeline("image-classification", name)

    for row, photo in zip(run("classify", photos, name), photos, strict=True):
        assert_same_ranking(row, pipeline(opened(photo)))


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"])
def test_a_classifier_of_timm_ranks_as_in_timm(run, timm, photos, name):
    model, names = timm.create_model(f"hf-hub:{name}", pretrained=True), timm.data.ImageNetInfo()

    for row, photo in zip(run("classify", photos, name), photos, strict=True):
        # timm's transform needs torchvision. For these models, it does this.
        image = opened(photo)
        size = [int(235 * side / min(image.size)) for side in image.size]
        left, top = (round((side - 224) / 2) for side in size)
        centre = np.array(image.resize(size, 3).crop((left, top, left + 224, top + 224)))
        pixels = (centre / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
        logits = model.eval()(torch.tensor(pixels).float().permute(2, 0, 1)[None])
        scores, classes = (each.tolist() for each in logits[0].softmax(0).topk(5))
        labels = map(names.index_to_description, classes)
        expected = [{"label": n, "score": s} for n, s in zip(labels, scores, strict=True)]
        assert_same_ranking(row, expected)


@pytest.mark.parametrize("name", ["facebook/dinov2-small", SIGLIP])
def test_embeddings_are_those_of_transformers(run, transformers, photos, name):
    model = transformers.AutoModel.from_pretrained(name)
    kind = (
        transformers.SiglipImageProcessorPil
        if name == SIGLIP
        else transformers.BitImageProcessorPil
    )
    inputs = kind.from_pretrained(name)(list(map(opened, photos)), return_tensors="pt")
    with torch.no_grad():
        own = getattr(model, "get_image_features", model)(**inputs).pooler_output

    for precision, least in (("f32", 0.999), ("auto", 0.99)):
        rows = run("embed", photos, name, precision)

        ours = torch.tensor([row["outputs"]["embedding"] for row in rows])
        cosine = (ours * torch.nn.functional.normalize(own)).sum(1).min()
        print(f"{name} at {precision}: a cosine of {cosine:.6f}")
        assert cosine >= least


def test_siglip_scores_words_as_its_pipeline_does(run, transformers, photos):
    pytest.importorskip("sentencepiece")
    pipeline = transformers.pipeline("zero-shot-image-classification", SIGLIP)

    rows = run("classify", photos, labels=WORDS, multi_label=True)

    for row, photo in zip(rows, photos, strict=True):
        assert_same_ranking(row, pipeline(opened(photo), candidate_labels=WORDS), slack=1e-2)


def test_owl_vit_finds_what_its_processor_does(run, transformers, photos):
    name, words = "google/owlvit-base-patch32", ["chair", "a potted Plant", "book", "television"]
    model = transformers.OwlViTForObjectDetection.from_pretrained(name)
    tokens = transformers.CLIPTokenizer.from_pretrained(name)(words, padding="max_length")
    processor = transformers.OwlViTImageProcessorPil.from_pretrained(name)
    rooms = [photos[0], photos[2]]

    for row, photo in zip(run("detect", rooms, labels=words), rooms, strict=True):
        image = opened(photo)
        with torch.no_grad():
            outputs = model(
                **tokens.convert_to_tensors("pt"), **processor(image, return_tensors="pt")
            )
        [expected] = processor.post_process_object_detection(outputs, 0.1, [image.size[::-1]])
        found = row["outputs"] | {"classes": list(map(words.index, row["outputs"]["labels"]))}
        assert_same_boxes(found, expected, image.size)
