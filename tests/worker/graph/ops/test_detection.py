"""Letterboxing and the decoders, on outputs made by hand."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from tests.support.graphs import noise, reloaded

# A 640x320 picture in a 64x64 letterbox: a tenth of its size, 16 rows down.
PLACEMENT = np.int32([[640, 320], [64, 64], [64, 32], [0, 16]])
CELLS = 8 * 8 + 4 * 4 + 2 * 2
CENTER, CORNERS, BOX = [20.3, 30, 10, 8.4], [15.3, 25.8, 25.3, 34.2], (153, 98, 100, 84)


@pytest.fixture
def decode(run_op):
    def run(op, *outputs, placement=PLACEMENT, **options):
        tensors = [(skerry.Tensor(f"t{i}"), data) for i, data in enumerate((placement, *outputs))]
        for data in outputs:
            data.setflags(write=False)
        return run_op(op, *tensors, **options)

    return run


@pytest.mark.parametrize(("align", "top"), [("center", 1), ("top_left", 0)])
def test_letterbox_keeps_proportions_and_pads_the_rest(run_op, align, top):
    expected = np.full((5, 4, 3), 114, np.uint8)
    expected[top : top + 2] = 7

    padded, placement = run_op(
        ops.letterbox, np.full((10, 20, 3), 7, np.uint8), size=(4, 5), align=align
    )

    assert_array_equal(padded, expected, strict=True)
    assert placement.tolist() == [[20, 10], [4, 5], [4, 2], [0, top]]


def test_letterbox_keeps_a_row_of_a_very_thin_frame(run_op):
    frame = (skerry.VideoFrame("frame"), skerry.Frame("GRAY", [np.full((1, 900), 9, np.uint8)]))

    padded, _ = run_op(ops.letterbox, frame, size=(3, 3), fill=0)

    assert padded[:, 0].tolist() == [[0] * 3, [9] * 3, [0] * 3]


@pytest.mark.parametrize(
    ("fit", "shape", "expected"),
    [
        (ops.letterbox, (320, 640), [(200, 40, 100, 80), (0, 0, 0, 0)]),
        (ops.letterbox, (640, 320), [(40, 200, 100, 80), (0, 0, 0, 0)]),
        (ops.stretch, (320, 640), [(200, 100, 100, 40), (0, 0, 80, 40)]),
    ],
)
def test_restored_boxes_are_in_the_pixels_of_the_source(fit, shape, expected):
    image = skerry.Image("image")
    _, placement = fit(image, size=(64, 64))
    boxes = ops.restore_boxes(placement, [(20, 20, 10, 8), (0, 0, 8, 8)])

    run = skerry.compile(reloaded(skerry.Graph([image], {"boxes": boxes})))

    assert run(noise(*shape))["boxes"] == expected


def test_decode_ssd_keeps_fractions_of_the_networks_pixels(decode):
    box = np.divide(CORNERS, 64)
    rows = [[0, 3, 0.75, *box], [0, 1, 0.25, *box], [-1] * 7, [0, 2, 1, *box]]

    assert decode(ops.decode_ssd, np.float32([[rows]])) == ([BOX], [0.75], [3])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_decode_yolo_takes_the_best_class_and_drops_what_is_not_a_box(decode, dtype):
    table = np.zeros((CELLS, 7), dtype)
    table[:7] = [
        [*CENTER, 0.5, np.nan, 0.75],
        [*CENTER, 0.125, 0.125, 0.125],
        [*CENTER, np.inf, 0, 0],
        [np.nan, 30, 10, 8, 1, 0, 0],
        [20, 30, np.inf, 8, 1, 0, 0],
        [20, 4, 10, 8, 1, 0, 0],  # In the padding.
        [62, 18, 8, 8, 0, 0.5, 0],
    ]

    found = decode(ops.decode_yolo, table.T[None])

    assert found == ([BOX, (580, 0, 60, 60)], [0.75, 0.5], [2, 1])


def test_decode_yolo_v5_multiplies_by_objectness_and_skips_mask_weights(decode):
    table = np.zeros((1, 3 * CELLS, 8), np.float32)
    table[0, :2] = [[*CENTER, 0.5, 0.25, 0.75, 9], [*CENTER, 0.4, 0.4, 0.4, 9]]

    assert decode(ops.decode_yolo, table, layout="v5", class_count=2) == ([BOX], [0.375], [1])


@pytest.mark.parametrize(("units", "unit"), [("pixels", 1), ("fraction", 64)])
@pytest.mark.parametrize(
    ("format", "box"),
    [("corners", CORNERS), ("center", CENTER), ("corners_yx", [25.8, 15.3, 34.2, 25.3])],
)
def test_decode_boxes_reads_each_format_and_skips_the_background(decode, units, unit, format, box):
    boxes, scores = np.float32([[box, box]]) / unit, np.float32([[[1, 0.5], [1, 0]]])

    found = decode(ops.decode_boxes, boxes, scores, units=units, format=format, background=0)

    assert found == ([BOX], [0.5], [1])


@pytest.mark.parametrize("count", [0, 1, 4])
def test_decode_boxes_takes_any_number_of_boxes_with_their_classes(decode, count):
    boxes = np.tile(np.float32(CORNERS), (count, 1))

    found = decode(
        ops.decode_boxes, boxes, np.ones(count, np.float32), np.arange(count), units="pixels"
    )

    assert found == ([BOX] * count, [1] * count, list(range(count)))


def yunet_outputs(rows=(32, 8, 2)):
    return [np.zeros((1, count, width), np.float32) for width in (1, 1, 4) for count in rows]


def test_decode_yunet_places_a_face_by_its_cell_and_stride(decode):
    outputs, cell = yunet_outputs(), 1 * 4 + 2
    outputs[1][0, cell], outputs[4][0, cell] = 1, 0.5625
    outputs[7][0, cell] = [0.5, 0.25, np.log(2), 0]
    placement = np.int32([[640, 320], [64, 32], [64, 32], [0, 0]])

    found = decode(ops.decode_yunet, *outputs, placement=placement)

    assert found == ([(240, 120, 320, 160)], [0.75], [0])


@pytest.mark.parametrize(
    ("op", "shapes", "options", "fix"),
    [
        (ops.decode_yolo, [(1, 25200, 85)], {}, 'Try layout="v5"'),
        (ops.decode_yolo, [(1, 84, 8400)], {"layout": "v5"}, 'Try layout="v8"'),
        (ops.decode_yolo, [(1, 84, 8400)], {}, "Give letterbox the model's input size"),
        (ops.decode_yolo, [(1, 255, 80, 80)], {}, "decodes its own anchors"),
        (ops.decode_ssd, [(1, 100, 6)], {}, "use decode_boxes"),
        (ops.decode_boxes, [(1, 9, 2), (1, 9, 4)], {"units": "pixels"}, "Boxes come before"),
        (ops.decode_boxes, [(1, 9, 4), (1, 2, 9)], {"units": "pixels"}, "1x9 x classes"),
        (ops.decode_boxes, [(9, 4), (9,)], {"units": "pixels", "background": 0}, "several"),
        (ops.decode_yunet, [(1, 4, 1)] * 3, {}, "9 or 12"),
        (ops.decode_yunet, [(1, 4, 4)] * 9, {}, "in the order cls"),
        (ops.decode_yunet, [o.shape for o in yunet_outputs()], {}, "Give letterbox"),
    ],
)
def test_a_wrong_layout_is_refused_with_the_fix(decode, op, shapes, options, fix):
    with pytest.raises(skerry.GraphError, match=fix):
        decode(op, *(np.zeros(shape, np.float32) for shape in shapes), **options)


def test_a_decoder_refuses_the_picture_in_place_of_its_placement(decode):
    with pytest.raises(skerry.GraphError, match="second result of letterbox or stretch"):
        decode(ops.decode_ssd, np.zeros((1, 1, 1, 7), np.float32), placement=noise(8, 8, 3))
