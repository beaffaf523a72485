"""Over fifty unrelated photos, and copies of them such as people make."""

import shutil
from importlib.resources import files

from PIL import Image, ImageEnhance

from tests.support.truth import truth

BUNDLED = (
    *("astronaut.png", "brick.png", "camera.png", "cell.png", "chelsea.png", "clock_motion.png"),
    *("coffee.png", "coins.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png"),
    *("moon.png", "motorcycle_left.png", "page.png", "retina.jpg", "rocket.jpg", "text.png"),
)


def gather(folder):
    folder.mkdir(parents=True)
    public = [*truth("coco/images").glob("*.jpg"), *truth("text").glob("*.jpg")]
    for path in (*public, *(files("skimage") / "data" / name for name in BUNDLED)):
        shutil.copy(str(path), folder)
    return folder


def plant_copies(originals, folder):
    """Each is named for its original: cat.jpg gives cat.half.jpg and three more."""
    folder.mkdir(parents=True)
    for path in originals.iterdir():
        photo = Image.open(path).convert("RGB")
        width, height = photo.size
        x, y = width // 20, height // 20
        for kind, (copy, quality) in {
            "half": (photo.resize((width // 2, height // 2)), 90),
            "rough": (photo, 30),
            "crop": (photo.crop((x, y, width - x, height - y)), 90),
            "bright": (ImageEnhance.Brightness(photo).enhance(1.3), 90),
        }.items():
            copy.save(folder / f"{path.stem}.{kind}.jpg", quality=quality)
    return folder
