"""A job from before the image defaults changed keeps reading its files as it did."""

from importlib import import_module

import numpy as np
from alembic.migration import MigrationContext
from alembic.operations import Operations
from numpy.testing import assert_allclose

from skerry.storage.jobs import jobs
from skerry.worker.interface.items import Reading
from skerry.worker.media.seeking import ItemReader
from tests.support.paths import MORE_SAMPLES
from tests.support.queue import new_job
from tests.support.samples import SAMPLES, quadrants


def upgrade(database):
    migration = import_module("skerry.storage.migrations.versions.v0014_image_defaults")
    with database.write() as connection, Operations.context(MigrationContext.configure(connection)):
        migration.upgrade()


def shown(database, job, path):
    with path.open("rb") as file:
        return ItemReader(file, Reading.of(database, job, None).options).read(0)[0]


def test_only_the_options_that_a_job_left_out_are_filled_in(database):
    plain = [new_job(database, [], values={"name": "café \0"}) for _ in range(21)]
    deep = new_job(database, [], images={"depth": 16})

    upgrade(database)

    for job in (*plain, deep):
        images = jobs.spec_of(database, job).images
        assert (images.background, images.color, images.pages) == ("none", "stored", "first")
    assert jobs.spec_of(database, deep).images.depth == 16
    assert jobs.spec_of(database, plain[0]).values == {"name": "café \0"}


def test_its_pictures_are_shown_as_it_read_them(database):
    old = new_job(database, [])
    upgrade(database)
    new = new_job(database, [])

    for path, corner, then, now in [
        (SAMPLES / "images/alpha.png", 2, (205, 60, 45), (230, 157, 150)),
        (MORE_SAMPLES / "icc_p3.jpg", 1, (74, 158, 80), (60, 160, 40)),
    ]:
        colors = [quadrants(shown(database, job, path))[corner] for job in (old, new)]
        assert_allclose(colors, np.array([then, now]), atol=5)
