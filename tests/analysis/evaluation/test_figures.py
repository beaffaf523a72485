import json
import random

import numpy as np
import pytest
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skerry.analysis.evaluation.comparing import compare
from skerry.analysis.evaluation.items import NO_BOX, Findings, Thing
from skerry.analysis.evaluation.predictions import evaluate_file
from skerry.errors import UsageError
from skerry.schema.evaluations import Scoring
from skerry.worker.interface.sources import open_source
from tests.support.scored import LEFT, RIGHT, coco, item, scored, write
from tests.support.truth import truth as shared


def of_file(predictions, truth):
    return evaluate_file(str(predictions), Scoring.parse(truth), open_source).report(None)


def cells(found):
    return {(cell.truth, cell.found): cell.count for cell in found.confusion}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", ["bbox", "segm"])
@pytest.mark.parametrize("seed", range(3))
def test_random_results_get_the_figures_of_pycocotools(tmp_path, seed, kind):
    draw, images, results = random.Random(seed), {}, []

    def triangle(x, y, width, height):
        return [[x, y, x + width, y, x, y + height]]

    for image in range(7, 19):
        objects = images[f"{image}.jpg"] = []
        for _ in range(draw.randrange(5)):
            label, side = draw.choice(["cat", "dog"]), draw.choice([20, 60, 150])
            box = [draw.uniform(5, 200), draw.uniform(5, 100), side, side * draw.uniform(0.7, 1.3)]
            more = {"segmentation": triangle(*box), "iscrowd": int(draw.random() < 0.15)}
            objects.append((label, box, more))
            for _ in range(draw.randrange(3)):
                near = [number + draw.uniform(-0.12, 0.12) * side for number in box]
                mask = run_lengths.frPyObjects(triangle(*near), 300, 400)[0]
                mask["counts"] = mask["counts"].decode()
                is_cat = (label == "cat") != (draw.random() < 0.2)
                entry = {"image_id": image, "category_id": 10 if is_cat else 20}
                entry |= {"bbox": near} if kind == "bbox" else {"segmentation": mask}
                results.append(entry | {"score": round(draw.random(), 1)})  # With many ties.
    truth = coco(tmp_path / "truth.json", images, size=(400, 300))
    write(tmp_path, {"results.json": json.dumps(results)})
    theirs = COCO(truth)
    theirs.dataset["info"] = {}
    run = COCOeval(theirs, theirs.loadRes(results), kind)
    run.evaluate(), run.accumulate(), run.summarize()

    found = of_file(tmp_path / "results.json", truth)

    ours = [found.ap, found.ap50, found.ap75, found.ap_small, found.ap_medium, found.ap_large]
    assert [*ours, found.ar] == pytest.approx([*run.stats[:6], run.stats[8]])
    assert found.classes["dog"] == pytest.approx(run.eval["precision"][:, :, 1, 0, 2].mean())


@pytest.mark.big
@pytest.mark.parametrize(("kind", "ap"), [("bbox", 0.50458), ("segm", 0.31955)])
def test_cocos_sample_results_get_their_published_ap(kind, ap):
    folder = shared("coco-eval")
    results = folder / f"instances_val2014_fake{kind}100_results.json"

    assert round(of_file(results, folder / "instances_val2014_100.json").ap, 5) == ap


@pytest.fixture
def pets(tmp_path):
    images = {"a.jpg": [("cat", LEFT), ("dog", RIGHT)], "b.jpg": [("cat", LEFT)], "c.jpg": []}
    return coco(tmp_path / "pets.json", images)


def test_the_best_threshold_and_the_errors_at_it(pets):
    items = [
        item("/a.jpg", ("cat", LEFT, 0.9), ("cat", RIGHT, 0.8)),
        item("/b.jpg", ("cat", LEFT, 0.6), ("cat", LEFT, 0.3)),
        item("/c.jpg", ("dog", LEFT, 0.02)),
    ]

    found = scored(items, pets)

    assert (found.threshold, found.precision, found.recall) == (0.6, 2 / 3, 2 / 3)
    assert cells(found) == {("cat", "cat"): 2, ("dog", "cat"): 1}
    (worst,) = found.worst
    assert (worst.source, worst.misses[0].box) == ("/a.jpg", list(RIGHT))
    assert [(m.label, m.score, m.confused_with) for m in worst.false_alarms] == [
        ("cat", 0.8, "dog")
    ]
    assert found.cut_at is None
    assert found.below({"ap:cat": 0.8, "recall:dog": 0.1, "F1": 0.7}).keys() == {"recall:dog", "F1"}
    with pytest.raises(UsageError, match='no figure "hota"; choose from ap, '):
        found.below({"hota": 0.1})


def test_a_crowd_is_neither_missed_nor_a_place_for_false_alarms(tmp_path):
    truth = coco(tmp_path / "t.json", {"a.jpg": [("cat", LEFT), ("cat", RIGHT, {"iscrowd": 1})]})

    found = scored([item("/a.jpg", ("cat", (130, 20, 9, 9), 0.9), ("cat", LEFT, 0.5))], truth)

    assert (found.ap, found.f1, found.worst) == (pytest.approx(1), 1, [])


def test_a_failed_item_is_a_miss_and_one_that_the_job_lacks_is_named(pets):
    good = item("/a.jpg", ("cat", LEFT, 0.9), ("dog", RIGHT, 0.9))

    failed = scored([good, item("/b.jpg", frame=-1, size=None, error="it is cut")], pets)
    absent = scored([good, item("/z.jpg")], pets)
    cancelled = scored([good], pets, complete=False)

    assert (failed.failed, failed.recall, failed.worst[0].error) == (1, 2 / 3, "it is cut")
    assert failed.classes["cat"] == pytest.approx(51 / 101)
    assert (absent.recall, absent.unmatched.items.names) == (1, ["/z.jpg"])
    assert absent.unmatched.truth_items.names == ["b.jpg", "c.jpg"]
    assert cancelled.recall == 2 / 3


@pytest.mark.parametrize(("thresholds", "cut"), [((0.5, 127), 0.5), ((0.01,), None), ((), 0.7)])
def test_a_threshold_that_cut_the_curve_is_told(pets, thresholds, cut):
    found = scored([item("/a.jpg", ("cat", LEFT, 0.7))], pets, thresholds=thresholds)

    assert found.cut_at == cut
    assert any("cut the curve short" in note for note in found.notes) == bool(cut)


def test_masks_are_scored_beside_boxes(tmp_path):
    half = {"segmentation": [[10, 20, 50, 20, 50, 40, 10, 40]]}
    truth = coco(tmp_path / "t.json", {"a.jpg": [("cat", LEFT, half)]})
    pixels = np.zeros((100, 200), np.uint8, order="F")
    pixels[20:52, 10:50] = 1  # An IoU of 0.625 passes three of the ten thresholds.
    mask = {"size": [100, 200], "counts": run_lengths.encode(pixels)["counts"].decode()}

    found = scored([item("/a.jpg", ("cat", LEFT, 0.9, mask))], truth, has=("boxes", "masks"))

    assert (found.ap, found.masks.ap) == pytest.approx((1, 0.3))


def classified(*rows):
    return [
        item(f"/{true}/2024/{n}.jpg", (label, NO_BOX, 0.5 + n / 100), columns={"Kind": true})
        for n, (true, label) in enumerate(rows)
    ]


@pytest.mark.parametrize("truth", ["kind", "folders"])
def test_classes_get_accuracy_and_a_confusion_matrix(truth):
    items = classified(
        ("red_fox", "Red fox, Vulpes vulpes"),
        ("Red Fox", "deer"),
        ("deer", "deer"),
        ("deer", "elk"),
        ("deer", "deer"),
        ("deer", "deer"),
    )
    items[-1].found, items[-1].error = [], "it is cut"

    found = scored(items, truth, has=())

    assert (found.kind, found.accuracy, found.ap) == ("classes", 0.5, None)
    assert [(c.label, c.precision, c.recall) for c in found.by_class if c.count] == [
        ("deer", 2 / 3, 0.5),
        ("red_fox", 1, 0.5),
    ]
    assert cells(found) == {
        ("deer", "deer"): 2,
        ("red_fox", "red_fox"): 1,
        ("red_fox", "deer"): 1,
        ("deer", "elk"): 1,
        ("deer", None): 1,
    }
    assert [each.source[-5:] for each in found.worst] == ["3.jpg", "1.jpg", "5.jpg"]


def walker(frames, track=lambda frame: 1, source="/walk.mp4"):
    def box(frame):
        return 10 + 30 * frame, 20, 20, 50

    return [item(source, Thing("person", box(n), 0.9, track=track(n)), frame=n) for n in frames]


WALK = "".join(f"{n + 1},5,{10 + 30 * n},20,20,50,1,-1,-1,-1\n" for n in range(4))
TRACKS = ("boxes", "tracks")


def test_a_switch_of_id_costs_what_the_definitions_say(tmp_path):
    write(tmp_path, {"gt.txt": WALK})

    found = scored(walker(range(4), lambda frame: 1 + frame // 2), tmp_path / "gt.txt", TRACKS)

    assert (found.hota, found.idf1, found.mota) == pytest.approx((0.5**0.5, 0.5, 0.75))
    assert (found.id_switches, found.ap) == (1, pytest.approx(1))


def test_after_a_gap_the_closest_box_outranks_the_old_track_as_in_trackeval(tmp_path):
    write(tmp_path, {"gt.txt": WALK})
    items = walker(range(4))
    items[1].found[0].box = RIGHT
    items[2].found.append(Thing("person", items[2].found[0].box, 0.9, track=2))
    items[2].found[0].box = (72, 20, 20, 50)

    found = scored(items, tmp_path / "gt.txt", TRACKS)

    assert (found.id_switches, found.mota) == (2, 1 - (1 + 2 + 2) / 4)


def test_two_poor_overlaps_do_not_take_a_hit_away(tmp_path):
    write(tmp_path, {"gt.txt": "1,1,40,0,100,10\n1,2,100,0,100,10\n"})
    hit, stray = (Thing("person", (x, 0, 100, 10), 0.9, track=x) for x in (65, 5))  # 0.6 and 0.48.

    found = scored([item("/walk.mp4", hit, stray)], tmp_path / "gt.txt", TRACKS)

    assert found.mota == 1 - (1 + 1) / 2


def test_frames_that_were_not_sampled_are_no_misses_but_those_after_a_failure_are(tmp_path):
    truth = write(tmp_path, {"gt.txt": WALK}) / "gt.txt"
    broken = item("/walk.mp4", frame=-1, size=None, error="it is cut")

    sampled = scored(walker([0, 2, 4]), truth, TRACKS)
    cut = scored([broken, *walker([0, 1])], truth, TRACKS)

    assert (sampled.hota, sampled.items, sampled.unmatched.truth_items.count) == (1, 2, 2)
    assert sampled.unmatched.items.names == ["/walk.mp4, frame 4"]
    assert (cut.mota, cut.failed) == (0.5, 2)


def test_a_video_that_could_not_be_read_at_all_is_missed(tmp_path):
    write(tmp_path, {"cam1/gt.txt": WALK, "cam2/gt.txt": WALK})
    broken = item("/cam2.mp4", frame=-1, size=None, error="it is empty")

    assert scored([*walker(range(4), source="/cam1.mp4"), broken], tmp_path, TRACKS).mota == 0.5


def test_sequences_are_found_by_name_and_pooled(tmp_path):
    write(tmp_path, {"one/gt/gt.txt": WALK, "two/gt/gt.txt": WALK, "six/gt/gt.txt": WALK})
    stills = walker(range(4), lambda frame: 1 + frame // 2)
    for each in stills:
        each.source, each.frame = f"/two/img1/{each.frame + 1:06}.jpg", 0
    items = walker(range(4), source="/one.mp4") + stills

    found = scored(items, tmp_path, TRACKS)

    assert (found.hota, found.idf1, found.mota) == pytest.approx((0.75**0.5, 0.75, 7 / 8))
    assert found.unmatched.truth_items.names == ["six"]
    with pytest.raises(UsageError, match="ambiguous which of"):
        scored(items, tmp_path / "six/gt/gt.txt", TRACKS)


@pytest.mark.parametrize(
    ("flag_and_class", "beside", "false_alarms"),
    [
        ("0,1", {}, 1),
        ("0,7", {}, 0),
        ("1,12", {}, 0),
        ("0,3", {}, 1),
        ("0,1", {"labels.txt": "person"}, 0),
    ],
)
def test_an_ignored_box_need_not_be_found_and_a_distractor_may_be(
    tmp_path, flag_and_class, beside, false_alarms
):
    lines = f"1,1,10,20,20,50,1,1,1\n1,2,120,10,60,80,{flag_and_class},1\n"
    truth = write(tmp_path, {"gt.txt": lines, **beside}) / "gt.txt"
    items = walker([0])
    assert scored(items, truth, TRACKS).mota == 1

    items[0].found.append(Thing("person", RIGHT, 0.9, track=2))

    assert scored(items, truth, TRACKS).mota == 1 - false_alarms


def test_a_comparison_says_which_is_better_and_where_on_the_items_of_both(pets):
    cat, dog = ("cat", LEFT, 0.9), ("dog", RIGHT, 0.9)
    a = Findings("a", [item("/old/a.jpg", cat), item("/old/b.jpg", cat)], {"boxes"})
    b = Findings("b", [item("/new/a.jpg", cat, dog)], {"boxes"})

    found = compare(a, b, Scoring.parse(pets), open_source, None)

    assert (found.better, found.changes["ap"], found.classes) == ("b", 0.5, {"dog": 1, "cat": 0})
    assert [(each.change, each.a.misses[0].label) for each in found.items] == [(-1, "dog")]
    assert (found.a.items, found.improved, found.worsened) == (1, 1, 0)
    assert compare(a, a, Scoring.parse(pets), open_source, None).better is None
