"""Where the checkout and the tests' files are."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "tests/data/media"
MORE_SAMPLES = ROOT / "tests/data/more_media"
MODEL_CASES = ROOT / "tests/data/model_cases"
