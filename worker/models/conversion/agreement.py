"""Whether a converted model's answer is the original's."""

from typing import Any

import numpy as np

TOLERANCE = 2e-3  # As a share of the original's largest number. Sound exports stay far below it.
# A detector that picks its best queries may order those that nearly tie otherwise, or swap the
# last few for others.
_ROWS_THAT_MUST_MATCH = 0.95
_FEWEST_QUERIES, _MOST_QUERIES = 20, 1000


def disagreement(result: Any, original: Any) -> str | None:
    """How they differ, if by more than rounding."""
    if result.shape != original.shape:
        return f"has the shape {result.shape} in place of {original.shape}"
    result, original = result.astype(np.float64), original.astype(np.float64)
    if np.isnan(original).any() or np.isnan(result).any():
        return "has numbers that are NaN"
    # Masked scores are infinite or nearly so, and would make any other difference look small.
    result, original = (array.clip(-1e30, 1e30) for array in (result, original))
    allowed = TOLERANCE * np.abs(original[np.abs(original) < 1e30]).max(initial=1e-3)
    if (worst := np.abs(result - original).max(initial=0)) <= allowed:
        return None
    if original.ndim == 3 and _FEWEST_QUERIES <= original.shape[1] <= _MOST_QUERIES:
        shares = (_share_matched(*pair, allowed) for pair in zip(result, original, strict=True))
        if min(shares) >= _ROWS_THAT_MUST_MATCH:
            return None
    return f"is off by {worst:.2g}, where rounding explains {allowed:.2g}"


def _share_matched(rows: Any, originals: Any, allowed: float) -> float:
    return float(np.mean([np.abs(rows - row).max(axis=1).min() <= allowed for row in originals]))
