"""What is known of key points beyond their places: those of a person, in COCO's order."""

SEEN = 0.5  # A point with a lower score is hidden, or outside the image.
_PAIRS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
NAMES = ("nose", *(f"{side}_{part}" for part in _PAIRS for side in ("left", "right")))
MIRRORED = (0, *(n + 1 if n % 2 else n - 1 for n in range(1, len(NAMES))))
LIMBS = (
    *((15, 13), (13, 11), (16, 14), (14, 12), (11, 12), (5, 11), (6, 12), (5, 6), (5, 7), (6, 8)),
    *((7, 9), (8, 10), (1, 2), (0, 1), (0, 2), (1, 3), (2, 4), (3, 5), (4, 6)),
)


def is_person(label: str | None, points: int) -> bool:
    return label == "person" and points == len(NAMES)
