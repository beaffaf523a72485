import os

import numpy as np
import pytest

import skerry
from skerry import ops
from tests.support import acme_plugin
from tests.support.photos import means_of, write_images
from tests.support.processes import Service, json_lines
from tests.support.processes import skerry as command

PLUGIN = acme_plugin.__file__


def graph_of(op, **params):
    image = skerry.Image("image")
    return skerry.Graph([image], {"mean": ops.mean(op(image, **params))})


def test_a_users_op_runs_like_a_built_in_one(run_op):
    image = np.arange(12, dtype=np.uint8).reshape(2, 6)

    assert run_op(acme_plugin.left_half, image).tolist() == [[0, 1, 2], [6, 7, 8]]


def test_a_result_that_breaks_the_shape_rule_names_the_op(run_op):
    with pytest.raises(skerry.OpError, match=r"\(acme\.liar\).*must be image 2x3x1 uint8.*float32"):
        run_op(acme_plugin.liar, np.zeros((2, 3), np.uint8))


def test_a_plugin_cannot_take_a_built_in_id():
    def rule(image: skerry.Image) -> skerry.Image:
        return image

    with pytest.raises(skerry.GraphError, match="built in"):
        skerry.op("resize", version=2)(rule)


def test_a_plugins_backend_gets_the_shared_preprocessing():
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"sum": ops.infer("net", image)})

    run = skerry.compile(graph, networks={"net": skerry.Network(PLUGIN, backend="abacus", scale=2)})

    assert run(np.ones((9, 9, 3), np.uint8))["sum"] == 2 * 3 * 2 * 2


def test_run_takes_a_plugin_by_flag_or_by_entry_point(tmp_path):
    expected = write_images(tmp_path / "photos", 2)
    graph_of(acme_plugin.left_half).save(tmp_path / "graph.json")
    job = ["run", tmp_path / "graph.json", tmp_path / "photos", "--out", tmp_path / "out.jsonl"]
    installed = tmp_path / "site/acme-7.0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: acme\nVersion: 7.0\n")
    (installed / "entry_points.txt").write_text(
        "[skerry.plugins]\nacme = tests.support.acme_plugin"
    )
    path = os.pathsep.join(filter(None, [str(installed.parent), os.environ.get("PYTHONPATH")]))

    command(*job, "--plugin", PLUGIN)
    by_flag = json_lines((tmp_path / "out.jsonl").read_text())
    command(*job, env=os.environ | {"PYTHONPATH": path})
    by_entry_point = json_lines((tmp_path / "out.jsonl").read_text())

    assert means_of(by_flag) == means_of(by_entry_point) == expected
    assert by_flag[0]["metadata"]["libraries"]["acme_plugin"] == "1.2"
    assert by_entry_point[0]["metadata"]["libraries"]["tests.support.acme_plugin"] == "7.0"


def test_a_plugin_that_does_not_import_is_named():
    done = command("run", "examples/edges/job.yaml", "--plugin", "no_such_module", status=2)

    assert 'cannot load the plugin "no_such_module"' in done.stderr


def test_the_service_accepts_a_plugins_op_and_its_worker_says_what_is_missing(service, tmp_path):
    write_images(tmp_path / "photos", 2)

    with skerry.Client() as client:
        job = client.wait(client.submit(graph_of(acme_plugin.left_half), tmp_path / "photos").id)

    assert job.state == "failed"
    assert "(acme.left_half)" in job.error
    assert "--plugin MODULE" in job.error


def test_a_rule_that_only_some_pictures_break_fails_only_those(home, tmp_path):
    write_images(tmp_path / "photos/narrow", 1, size=(4, 4))
    write_images(tmp_path / "photos/wide", 1, size=(12, 4))

    with Service(home, "--plugin", PLUGIN, "--processes", 1), skerry.Client() as client:
        job = client.submit(graph_of(acme_plugin.left_half, least=5), tmp_path / "photos")
        narrow, wide = client.results(client.wait(job.id).id)

    assert "image is too narrow, at 4" in narrow["error"]
    assert wide["status"] == "ok"


NUMBER = """
import skerry
import number_helper

@skerry.op("live.number")
def number(image: skerry.Image) -> skerry.Opaque:
    return skerry.Opaque(of="int")

@skerry.kernel(number)
def _number(image):
    return number_helper.NUMBER
"""


def test_a_running_service_follows_edits_to_a_plugin_through_a_broken_one(home, tmp_path):
    write_images(tmp_path / "photos", 1)
    (tmp_path / "live.py").write_text(NUMBER)
    (helper := tmp_path / "number_helper.py").write_text("NUMBER = 0")

    @skerry.op("live.number")
    def number(image: skerry.Image) -> skerry.Opaque:
        return skerry.Opaque(of="int")

    image = skerry.Image("image")
    graph = skerry.Graph([image], {"number": number(image)})

    def after_writing(text):
        helper.write_text(text)
        os.utime(helper, (1e9, 1e9))  # Python's bytecode would pass for that of each version.
        job = client.wait(client.submit(graph, tmp_path / "photos").id)
        return job.error or next(iter(client.results(job.id)))["outputs"]["number"]

    with Service(home, "--plugin", tmp_path / "live.py", "--processes", 1) as service:
        with skerry.Client() as client:
            one, two, broken, three = (after_writing(f"NUMBER = {text}") for text in "12x3")
        log = service.log.read_text()

    assert (one, two, three) == (1, 2, 3)
    assert "cannot load the plugin \"live\": NameError: name 'x'" in broken
    assert 'File "number_helper.py", line 1' in broken
    assert "WorkerLostError" not in log
