import pytest

from skerry import JobError
from skerry.spec import JobSpec
from skerry.worker.media.sources import Listing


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

    assert list(Listing(spec.inputs)) == [f"{tmp_path}/a[1]/x.jpg"]
