import pytest

from skerry import JobError
from skerry.schema.job import JobSpec
from skerry.worker.media.listing.inputs import list_inputs


def load(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "job.yaml").write_text(text)
    return JobSpec.load(folder / "job.yaml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("graph: g\ninputs: a\ninputs: b", 'line 3: .* "inputs" is given twice'),
        ("graph: g\ninput: a", 'did you mean "inputs"'),
        ("graph: g\nnetworks: {n: {model: m, colour: rgb}}", 'networks.n: .* mean "color"'),
        ("graph: g\nnetworks: {n: {model: m, precision: fp32}}", "networks.n.precision: must be"),
        ("graph: g\nfps: 1", "did you mean `video: {fps: 1}`"),
        ("graph: g\nmodel: m", "did you mean `networks: {NAME: {model: "),
        ("graph: g\nGraph: h", 'line 2: .* "graph" is given twice'),
        ("graph: g\nvideo: {end: '1:75'}", "video.end: must be seconds, MM:SS"),
        ("graph: &g [*g]", "an alias refers to"),
        (r'"gr\ud800aph": g', 'did you mean "graph"'),
        (r'graph: "\U99999999"', "not a job file"),
        ("graph: [", "line 1"),
        ("", "not a job file"),
    ],
)
def test_a_mistake_names_its_place(tmp_path, text, words):
    with pytest.raises(JobError, match=words):
        load(tmp_path, text)


def test_a_key_without_a_value_keeps_its_default(tmp_path):
    assert load(tmp_path, "graph: g\ndevice:\nnetworks:").device == "cpu"


def test_dot_dot_from_a_linked_folder_leads_where_the_system_takes_it(tmp_path):
    (tmp_path / "real/jobs").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real/jobs")

    assert load(tmp_path / "link", "graph: ../g").graph == f"{tmp_path}/real/g"


def test_brackets_in_the_jobs_folder_are_no_pattern(tmp_path):
    spec = load(tmp_path / "a[1]", "graph: g\ninputs: '*.jpg'")
    (tmp_path / "a[1]/x.jpg").touch()

    assert [found.source for found in list_inputs(spec)] == [f"{tmp_path}/a[1]/x.jpg"]


TYPED = """graph: "g.json"
name: "Café, 1"
path_column: Photo
networks:
    My-Net:
        model: m.onnx
        mean: {Input-A: 1}
islands: {Pre-Process: cpu}
values: {Min-Size: {Key-A: 2}}
"""


@pytest.mark.parametrize(
    "raw",
    [
        *(TYPED.encode(each) for each in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        TYPED.replace("\n", "\r\n").encode(),
        TYPED.replace("    ", "\t").replace(": ", ":\t").encode(),
        TYPED.replace("  ", "\xa0 ").replace(": ", ":\xa0").replace("\n", "\xa0\n").encode(),
        TYPED.replace(' "', " \u201c").replace('"', "\u201d").encode(),
        TYPED.replace("path_column", "Path-Column").replace("model", "MODEL").encode(),
        f"```yaml\n{TYPED}```\n".encode(),
    ],
    ids=range(11),
)
def test_a_job_means_the_same_however_it_was_typed_and_saved(tmp_path, raw):
    (tmp_path / "job.yaml").write_bytes(raw)

    spec = JobSpec.load(tmp_path / "job.yaml")

    assert (spec.graph, spec.name, spec.path_column) == (f"{tmp_path}/g.json", "Café, 1", "Photo")
    assert spec.networks["My-Net"].mean == {"Input-A": (1,)}
    assert (spec.islands, spec.values) == ({"Pre-Process": "cpu"}, {"Min-Size": {"Key-A": 2}})


@pytest.mark.parametrize(
    "name", ["2026-12-25", "007", "no", "1e-3", "1:30", "1.10", "a\xa0b", "Bob\u2019s"]
)
def test_names_and_paths_stay_as_written(tmp_path, name):
    text = f"graph: g\nname: {name}\ninputs: {name}\nnetworks:\n  {name}: {name}"

    spec = load(tmp_path, text)

    assert (spec.name, spec.inputs) == (name, (f"{tmp_path}/{name}",))
    assert spec.networks[name].model == f"{tmp_path}/{name}"


def test_values_are_the_numbers_that_they_look_like(tmp_path):
    spec = load(
        tmp_path, "graph: g\nimages: {depth: 16}\nvalues: {a: [1e-3, 010, '1', true, 1:30]}"
    )

    assert (spec.images.depth, spec.values) == (16, {"a": [0.001, 10, "1", True, "1:30"]})


@pytest.mark.parametrize(
    ("time", "seconds"), [("1:30", 90), ('"00:01:30"', 90), ("1:00:00.5", 3600.5), ("010", 10)]
)
def test_a_time_means_seconds(tmp_path, time, seconds):
    assert load(tmp_path, f"graph: g\nvideo:\n  start: {time}").video.start == seconds


def test_json_may_have_tabs_and_comments_and_keeps_its_strings(tmp_path):
    text = '{\n// Note: a\n\t"graph":\t"g",\n\t"name": "a, \u201cb\u201d,\xa0\\ud83d\\ude00"\n}'

    assert load(tmp_path, text).name == "a, \u201cb\u201d,\xa0\U0001f600"


def test_a_network_may_merge_another(tmp_path):
    text = "graph: g\nnetworks:\n  a: &a {Model: m, color: rgb}\n  b: {<<: *a, color: gray}"

    network = load(tmp_path, text).networks["b"]

    assert (network.model, network.color) == (f"{tmp_path}/m", "gray")


@pytest.mark.parametrize("level", ["[*a{0}, *a{0}]", "{{<<: [*a{0}, *a{0}]}}"])
def test_an_alias_bomb_is_refused(tmp_path, level):
    lines = [f"a{n + 1}: &a{n + 1} {level.format(n)}" for n in range(60)]

    with pytest.raises(JobError, match="aliases repeat too many"):
        load(tmp_path, "\n".join(["a0: &a0 {x: 1}", *lines]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_graph_is_a_job_with_only_that_graph(tmp_path, encoding):
    (tmp_path / "g.json").write_text('{\n\t"format": "skerry-graph"}', encoding)

    assert JobSpec.load(tmp_path / "g.json").graph == f"{tmp_path}/g.json"
