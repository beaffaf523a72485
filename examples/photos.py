"""Copy a few of the photos that scikit-image bundles into examples/photos/."""

import shutil
from importlib.resources import files
from pathlib import Path

PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")


def copy_photos(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in PHOTOS:
        shutil.copyfile(str(files("skimage") / "data" / name), folder / name)


if __name__ == "__main__":
    copy_photos(Path(__file__).parent / "photos")
