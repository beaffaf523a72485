"""Rows are reused only by the code that computed them."""

import ast
import json
import os
import shutil
import sys
from importlib import metadata
from pathlib import Path

import pytest

import skerry
from skerry.scheduler.local import interruptions
from skerry.schema.devices import parse_device
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.worker.jobs.runner import Runner
from tests.support import models
from tests.support.photos import classify_graph, mean_graph, write_images
from tests.support.processes import json_lines
from tests.support.processes import skerry as command
from tests.worker.backends.inference.test_custom_layers import build, needs_compiler

ON_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

PLUGIN = """
import skerry

__version__ = "1"

@skerry.op("{name}.number")
def number(image: skerry.Image) -> skerry.Opaque:
    return skerry.Opaque(of="int")

@skerry.kernel(number)
def _number(image):
    import {name}_helper
    return {name}_helper.NUMBER + {more}
"""


def rewrite(path, text):
    """As an unpacked archive leaves a file: with a fixed time."""
    path.write_text(text)
    os.utime(path, (1e9, 1e9))


def run(folder, *arguments, **env):
    """The closing line, and the first row."""
    job = [folder / "graph.json", folder / "photos", "--out", folder / "out.jsonl", *arguments]
    done = command("run", *job, "--processes", 1, env=os.environ | env)
    return done.stderr, json_lines((folder / "out.jsonl").read_text())[0]


def test_an_edit_to_skerry_ends_reuse_unless_it_is_to_code_that_computes_nothing(
    tmp_path, monkeypatch
):
    write_images(tmp_path / "photos", 1)
    mean_graph().save(tmp_path / "graph.json")
    copy = shutil.copytree(Path(skerry.__file__).parent, tmp_path / "site/skerry")
    monkeypatch.chdir(tmp_path)

    def reuses_after_editing(name):
        with (copy / name).open("a") as file:
            file.write("EDITED = 1\n")
        return "reused" in run(tmp_path, PYTHONPATH=str(copy.parent))[0]

    edits = ["cli/__init__.py", "cli/__init__.py", "worker/media/images/__init__.py"]
    assert list(map(reuses_after_editing, edits)) == [False, True, False]


def test_another_release_of_a_decoder_ends_reuse_and_one_of_another_library_does_not(tmp_path):
    write_images(tmp_path / "photos", 1)
    mean_graph().save(tmp_path / "graph.json")

    def reuses_after_installing(release):
        (tmp_path / f"site/{release}.dist-info").mkdir(parents=True)
        path = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
        return "reused" in run(tmp_path, PYTHONPATH=os.pathsep.join(path))[0]

    releases = ["pillow_heif-98.0", "fastapi-99.0", "pillow_heif-99.0"]
    assert list(map(reuses_after_installing, releases)) == [False, True, False]


def test_every_library_that_the_decoders_import_counts():
    from skerry.worker.jobs.pipeline.code_versions import PIXEL_LIBRARIES
    from skerry.worker.media import images, video

    imported = set()
    for file in (f for part in (images, video) for f in Path(part.__file__).parent.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    owners = metadata.packages_distributions()
    foreign = imported - sys.stdlib_module_names - {"skerry"}
    families = {owners[name][0].lower().replace("_", "-").partition("-")[0] for name in foreign}

    assert {"av", "pillow"} <= families <= set(PIXEL_LIBRARIES)


@ON_SQLITE
def test_the_operators_options_count_for_the_backends_that_a_job_uses(local_jobs, monkeypatch):
    network = {
        "model": models.channel_means(local_jobs.folder / "m.onnx"),
        "backend": "onnxruntime",
    }

    def reused(options):
        monkeypatch.setenv("SKERRY_RUNTIME_OPTIONS", options)
        local_jobs.runner = Runner(Settings.load(), "worker", parse_device("cpu"), 1)
        try:
            return local_jobs.reused(classify_graph(), networks={"net": network})
        finally:
            local_jobs.runner.database.close()

    assert reused("{}") == 0
    assert reused('{"openvino": {"NUM_STREAMS": 2}}') == 5
    assert reused('{"onnxruntime": {"session.set_denormal_as_zero": "1"}}') == 0


@needs_compiler
def test_a_library_of_custom_layers_counts_by_its_content(tmp_path):
    write_images(tmp_path / "photos", 1)
    classify_graph().save(tmp_path / "graph.json")
    network = {"model": str(models.channel_means(tmp_path / "m.onnx")), "backend": "onnxruntime"}
    job = {"graph": "graph.json", "inputs": "photos", "networks": {"net": network}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))

    def reuses_after_building(answer):
        source = f"""int answer = {answer};
            extern "C" void* RegisterCustomOps(void*, void*) {{ return nullptr; }}"""
        env = os.environ | {"SKERRY_ONNXRUNTIME_LIBRARIES": build(tmp_path, source)}
        return "reused" in command("run", tmp_path / "job.yaml", "--processes", 1, env=env).stderr

    assert list(map(reuses_after_building, (1, 1, 2))) == [False, True, False]


@ON_SQLITE
@pytest.mark.parametrize("change", [None, "options", "file"])
def test_an_interrupted_run_goes_on_only_with_the_same_code_and_files(
    local_jobs, monkeypatch, change
):
    network = {
        "model": models.channel_means(local_jobs.folder / "m.onnx"),
        "backend": "onnxruntime",
    }
    job_id = local_jobs.listed(classify_graph(), networks={"net": network})
    with interruptions.attending(Settings.load(), local_jobs.database, job_id):
        local_jobs.runner.run_next(job_id=job_id)
    if change == "options":
        options = '{"onnxruntime": {"session.set_denormal_as_zero": "1"}}'
        monkeypatch.setenv("SKERRY_RUNTIME_OPTIONS", options)
    elif change == "file":
        status = (photo := Path(min(local_jobs.means))).stat()
        photo.write_bytes(bytes(status.st_size))
        os.utime(photo, ns=(status.st_atime_ns, status.st_mtime_ns))

    spec = jobs.spec_of(local_jobs.database, job_id)
    resumed = interruptions.resume(Settings.load(), local_jobs.database, spec)

    assert (resumed and resumed.id) == (None if change else job_id)


def test_a_plugin_counts_with_its_imports_and_data_and_only_for_a_graph_that_uses_it(tmp_path):
    write_images(tmp_path / "photos", 1)
    for name in ("used", "idle"):
        rewrite(tmp_path / f"{name}.py", PLUGIN.format(name=name, more=10))
        rewrite(tmp_path / f"{name}_helper.py", "NUMBER = 1")

    @skerry.op("used.number")
    def number(image: skerry.Image) -> skerry.Opaque:
        return skerry.Opaque(of="int")

    image = skerry.Image("image")
    skerry.Graph([image], {"n": number(image)}).save(tmp_path / "graph.json")

    def outcome():
        said, row = run(tmp_path, SKERRY_PLUGINS=f"{tmp_path}/used.py,{tmp_path}/idle.py")
        return row["outputs"]["n"], "reused" in said

    assert outcome() == (11, False)
    rewrite(tmp_path / "idle.py", PLUGIN.format(name="idle", more=20))
    assert outcome() == (11, True)
    rewrite(tmp_path / "used_helper.py", "NUMBER = 2")
    assert outcome() == (12, False)
    rewrite(tmp_path / "used.py", PLUGIN.format(name="used", more=30))
    assert outcome() == (32, False)

    rewrite(tmp_path / "number.txt", "3")
    helper = f"import numpy\nNUMBER = int(numpy.loadtxt({str(tmp_path / 'number.txt')!r}))\n"
    rewrite(tmp_path / "used_helper.py", helper)
    rewrite(tmp_path / "used.py", f"import used_helper\n{PLUGIN.format(name='used', more=30)}")
    assert [outcome(), outcome()] == [(33, False), (33, True)]
    rewrite(tmp_path / "number.txt", "4")
    assert outcome() == (34, False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Gives the digests of `plug`, as a new process would find them after writing these files."""
    from skerry.worker.plugins import sources

    for folder in (tmp_path, tmp_path / "site-packages"):
        folder.mkdir(exist_ok=True)
        monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sources, "_stamps", {})

    def digests(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            rewrite(tmp_path / name, text)
        sys.path_importer_cache.clear()
        sources._read.cache_clear()
        sources._installed.cache_clear()
        return sources.digests("plug")

    return digests


@pytest.mark.parametrize(
    ("files", "edited"),
    [
        ({"plug.py": "import a", "a.py": "import b, plug"}, "b.py"),
        ({"plug.py": "from kit import a", "kit/__init__.py": ""}, "kit/a.py"),
        ({"plug.py": "import kit.a", "kit/a.py": ""}, "kit/__init__.py"),
        ({"plug.py": "from kit.deep.a import f"}, "kit/deep/a.py"),
        ({"plug.py": "import k.d.a", "k/d/a.py": "from ..b import f"}, "k/b.py"),
        ({"plug.py": "def f():\n return importlib.import_module('a')"}, "a.py"),
        ({"plug.py": "def f(name):\n return import_module(name)"}, "a.py"),
        ({"plug/__init__.py": ""}, "plug/deep/a.py"),
        ({"plug.py": "import a"}, "site-packages/a.py"),
    ],
)
def test_an_edit_shows_however_the_module_is_imported(project, files, edited):
    before = project(files | {edited: "X = 1"})

    assert project({"elsewhere/a.py": "X = 2"}) == before
    assert project({edited: "X = 2"}) != before


def test_an_installed_library_counts_by_its_files_though_its_version_stays(project):
    def install(code, script):
        record = f"../bin/kit,sha256={script},1\nkit/__init__.py,sha256={code},1\n"
        return project({"site-packages/kit-1.dist-info/RECORD": record})

    project({"plug.py": "import kit", "site-packages/kit/__init__.py": ""})

    assert install("a", "here") == install("a", "on another host") != install("b", "here")
