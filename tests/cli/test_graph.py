"""`skerry graph`, as a user calls it."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import skerry
from skerry import ops
from skerry.cli import app
from skerry.errors import UsageError
from tests.support import processes
from tests.support.models import channel_means

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = '<b>"a" \\N &amp; [red]</b>'


@pytest.fixture(autouse=True)
def _in_a_folder_with_graphs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKERRY_PLUGINS", "")  # The commands set it, and this puts it back.
    image = skerry.Image("image")
    scores = ops.infer("net", ops.center_crop(image).named("crop"))
    skerry.Graph([image], {"scores": scores}).save("graph.json")
    scores = ops.infer("\x1b[2J", ops.center_crop(image).named(AWKWARD))
    skerry.Graph([image], {"scores": scores}).save("awkward.json")
    inputs = [image, skerry.Tensor("x"), skerry.VideoFrame("frame"), skerry.Opaque("r", of="rect")]
    skerry.Graph(inputs, {value.origin: value for value in inputs}).save("inputs.json")


def graph(*arguments):
    done = CliRunner().invoke(app, ["graph", *arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return re.sub(" {2,}", "  ", done.stdout)


def test_check_prints_shapes_for_a_size_and_a_model():
    printed = graph("check", "graph.json", "--size=64x48", f"--net=net={channel_means('m.onnx')}")

    assert "image  image 48x64x3 uint8" in printed
    assert "crop  image 48x48x3 uint8" in printed
    assert "scores  tensor 1x3 float32" in printed


def test_check_works_without_a_size_or_a_model_and_says_what_is_unknown():
    done = processes.skerry("graph", "check", "graph.json")

    assert re.search(r"crop +image \?x\?x3 uint8", done.stdout)
    assert 'The results of the network "net" are unknown' in done.stderr


def test_a_job_file_brings_its_networks():
    Path("job.yaml").write_text(f"graph: graph.json\nnetworks: {{net: {channel_means('m.onnx')}}}")

    assert "scores  tensor 1x3 float32" in graph("check", "job.yaml")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("image=5x7x1:float32", "image 5x7x1 float32"),
        ("image=uint16", "image 2x4x3 uint16"),
        ("x=1x?x4", "tensor 1x?x4 float32"),
        ("frame=nv12", "frame 2x4 NV12"),
    ],
)
def test_each_input_can_be_given_its_own_shape(shape, expected):
    assert expected in graph("check", "inputs.json", "--size=4x2", f"--shape={shape}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check inputs.json --size=640", "--size takes WIDTHxHEIGHT"),
        ("check inputs.json --shape=image=3x", "--shape takes NAME=SHAPE:DTYPE"),
        ("check inputs.json --shape=imge=3x3", 'did you mean "image"'),
        ("check inputs.json --shape=image=3x3x9", "1 to 4 channels"),
        ("check inputs.json --shape=x=u8", 'unknown dtype "u8"'),
        ("check inputs.json --shape=r=4", "it has no shape"),
        ("check graph.json --shape=image=bool", '(?s)node "crop".*This took "image" as image'),
        ("check graph.json --net=nt=m.onnx", 'no tag "nt"; did you mean "net"'),
        ("show graph.json --out=graph.png", "Give --format"),
        ("convert graph.json a.json --out=b.json", "name the file to write once"),
        ("convert graph.json graph.json/a.json", "cannot write"),
    ],
)
def test_a_mistake_is_explained(arguments, message):
    with pytest.raises(UsageError, match=message):
        graph(*arguments.split())


def test_a_damaged_graph_is_not_taken_for_a_job_file():
    Path("cut.json").write_text('{"constants": [], "format": "skerry-graph", "nodes": [')

    with pytest.raises(skerry.GraphError, match="not valid JSON"):
        graph("check", "cut.json")


@pytest.mark.parametrize("format", ["text", "dot", "svg"])
def test_every_format_has_shapes_islands_and_the_journal_and_no_control_character(format):
    drawn = graph("show", "awkward.json", "--size=64x48", f"--format={format}")

    for part in ("image 48x48x3 uint8", "island cpu on cpu", "restore_ops: restored", "x1b[2J"):
        assert part in drawn
    assert "\x1b" not in drawn


def texts_in(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_a_name_stays_text_in_the_terminal_and_in_svg():
    graph("show", "awkward.json", "--out=drawn.svg")

    assert AWKWARD in graph("show", "awkward.json")
    assert f"{AWKWARD} (center_crop)" in texts_in(Path("drawn.svg").read_bytes())


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_a_name_stays_text_when_graphviz_reads_it():
    graph("show", "awkward.json", "--out=drawn.dot")

    drawn = subprocess.run(["dot", "-Tsvg", "drawn.dot"], capture_output=True, check=True)

    assert f"{AWKWARD} (center_crop)" in texts_in(drawn.stdout)


def test_boxes_stay_apart_and_inside_the_picture():
    image = skerry.Image("image")
    small = [ops.resize(image, size=(side, side)) for side in range(1, 6)]
    means = {f"mean{i}": ops.mean(ops.center_crop(s) if i % 2 else s) for i, s in enumerate(small)}
    skerry.Graph([image], means).save("wide.json")

    root = ElementTree.fromstring(graph("show", "wide.json", "--format=svg"))

    rects = root.findall(f"{SVG}g/{SVG}g/{SVG}rect")
    boxes = [[int(rect.get(key)) for key in ("x", "y", "width", "height")] for rect in rects]
    assert len(boxes) == 1 + 5 + 2 + 5 + 5
    assert all(0 <= x <= int(root.get("width")) - width for x, _, width, _ in boxes)
    for (x, y, w, h), (u, v, s, t) in itertools.combinations(boxes, 2):
        assert x + w < u or u + s < x or y + h < v or v + t < y


def test_convert_writes_the_same_json_to_a_path_or_to_standard_output():
    saved = Path("graph.json").read_text()
    Path("packed.json").write_text(saved.replace("\n", ""))

    graph("convert", "packed.json", "a.json")
    graph("convert", "packed.json", "--out=b.json")

    assert Path("a.json").read_text() == Path("b.json").read_text() == saved
    assert processes.skerry("graph", "convert", "packed.json").stdout == saved
