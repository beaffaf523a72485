"""Pictures may be exported into an input folder exactly if the job would not list them."""

import zipfile

import pytest

from skerry.errors import UsageError
from skerry.schema.export_formats import Destination
from skerry.schema.job import JobSpec
from skerry.worker.interface.local_files import protect
from skerry.worker.media.listing.found import Found
from skerry.worker.media.listing.inputs import list_inputs


@pytest.mark.parametrize(("format", "file"), [("images", "a-0.jpg"), ("videos", "a-0.mp4")])
@pytest.mark.parametrize("name", ["drawn", "drawn.zip"])
@pytest.mark.parametrize(
    ("glob", "include"),
    [
        ("", []),
        ("", ["*.mp4"]),
        ("", ["*.png", "*.JPG"]),
        ("", ["*.png"]),
        ("", ["drawn*/"]),
        ("**/*.mp4", []),
        ("**/*.jpg", []),
        ("**/*.zip", []),
        ("**/*", []),
    ],
)
def test_the_refusal_agrees_with_the_next_listing(glob, include, name, format, file, tmp_path):
    (folder := tmp_path / "media").mkdir()
    for other in ("b.jpg", "b.mp4", "b.png"):
        (folder / other).write_bytes(b"x")
    zipfile.ZipFile(folder / "b.zip", "w").close()
    spec = JobSpec.parse({"graph": "x", "inputs": [str(folder / glob)], "include": include})
    destination = Destination.checked(out := folder / name, format)
    try:
        protect(destination, spec)
        refused = False
    except UsageError:
        refused = True

    if destination.is_folder:
        out.mkdir()
        (out / file).write_bytes(b"x")
    else:
        with zipfile.ZipFile(out, "w") as archive:
            archive.writestr(file, b"x")

    sources = [each.source for each in list_inputs(spec) if isinstance(each, Found)]
    assert refused == any(source.endswith(file) for source in sources)
