from skerry.analysis.diff.findings import Rules
from skerry.analysis.diff.outputs import compare_outputs
from skerry.schema.masks import read_mask

ROLES = {"boxes": "boxes", "masks": "masks"}


def changes(*areas):
    masks = [read_mask({"size": [10, 10], "counts": [0, n, 100 - n]}) for n in areas]
    rows = [{"outputs": {"boxes": [[0, 0, 10, 10]], "masks": [mask]}} for mask in masks]
    return compare_outputs(*rows, Rules(), (ROLES, ROLES))


def test_masks_agree_if_they_overlap_as_boxes_must():
    [change] = changes(80, 40)

    assert changes(80, 79) == []
    assert (change.output, change.similarity) == ("masks[0]", 0.5)
    assert change.b == "a mask of 40 pixels"
