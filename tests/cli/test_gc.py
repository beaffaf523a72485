"""`skerry gc`, in a shell that has other settings than the runs had."""

import os

import skerry as library
from skerry import ops
from tests.support.photos import write_images
from tests.support.processes import skerry


def test_gc_without_the_database_url_of_a_run_spares_its_artifacts(home, tmp_path, monkeypatch):
    image = library.Image("image")
    library.Graph([image], {"flipped": ops.flip(image)}).save(tmp_path / "graph.json")
    write_images(tmp_path / "photos", 1, size=(200, 100))
    with monkeypatch.context() as shell:
        shell.setenv("SKERRY_DATABASE_URL", f"sqlite:///{tmp_path}/chosen.db")
        skerry("run", tmp_path / "graph.json", tmp_path / "photos", "--processes=1")
    (artifact,) = home.glob("artifacts/*/*.png")
    os.utime(artifact, (1e9, 1e9))

    skerry("gc")

    assert artifact.exists()
