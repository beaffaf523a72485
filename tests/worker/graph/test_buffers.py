"""Large intermediates live in pooled memory, which nothing outside their island ever sees."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from skerry.worker.graph.execution.compiled import latest_plan
from skerry.worker.graph.execution.planned.island import Pool
from tests.support.graphs import noise
from tests.support.strip_graphs import compiled
from tests.worker.graph.test_strips import chain, gradient


def pooled(run):
    return [name for island in latest_plan(run).islands for name in island.offsets]


@pytest.mark.parametrize("rows", [0, 16])
def test_only_the_output_is_allocated_even_for_a_new_size(rows):
    run = compiled(chain(lambda v: ops.flip(v, direction="both"), gradient), rows)
    run(noise(1500, 1600, 3))
    image = noise(1450, 1500, 3)

    tracemalloc.start()
    try:
        result = run(image)["out"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert result.nbytes <= peak < 1.3 * result.nbytes  # No intermediate is smaller than it.
    assert "plan_buffers" in {note.step for note in latest_plan(run).journal}


def test_a_crop_outlives_the_buffer_that_it_was_cut_from():
    image = skerry.Image("image")
    with skerry.island("first"):
        corner = ops.crop((~image).named("negative"), rect=(1, 2, 30, 20))
    with skerry.island("second"):
        other = ops.mean(ops.flip(image, direction="both").named("turned"))
    run = compiled(skerry.Graph([image], {"corner": corner, "other": other}), rows=0)
    pixels = noise(1024, 1100)

    result = run(pixels)
    run(np.zeros_like(pixels))

    assert pooled(run) == ["negative", "turned"]
    assert_array_equal(result["corner"], 255 - pixels[2:22, 1:31])


def test_a_plugin_kernel_may_keep_its_input():
    kept = []

    @skerry.op("test_buffers.keep")
    def keep(image: skerry.Image) -> skerry.Image:
        """Remember the image."""
        return image

    @skerry.kernel(keep)
    def remember(image):
        kept.append(image)
        return image

    run, pixels = compiled(chain(ops.bitwise_not, keep), rows=0), noise(1024, 1100)

    run(pixels)
    run(np.zeros_like(pixels))

    assert_array_equal(kept[0], 255 - pixels)


def test_the_pool_lets_go_of_a_block_that_one_vast_picture_needed():
    pool, sizes = Pool(), []

    for size in [10**6] + [1000] * 100:
        with pool.lend(size) as block:
            sizes.append(len(block))

    assert (sizes[1], sizes[-1]) == (10**6, 1000)
