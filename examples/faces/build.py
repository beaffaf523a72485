"""Find the faces in photos, and tell of each whether it smiles: one task within another's boxes.

    python examples/faces/build.py
    skerry run smiles.json examples/photos/ --out smiles.csv

The saved graph names its models, so it needs no job file. Other words ask other questions, such as
who wears a helmet.
"""

import skerry
from skerry import ops, tasks

WORDS = ("a smiling face", "a serious face")


def build(detector: str | None = None, classifier: str | None = None) -> skerry.Graph:
    image = skerry.Image("image")
    faces = tasks.faces(image, model=detector)
    heads = ops.grow_boxes(faces.boxes, by=0.4, square=True)
    moods = tasks.classify(image, model=classifier, within=heads, labels=WORDS, top=1)
    return skerry.Graph(
        [image], {"boxes": moods.boxes, "mood": moods.labels, "score": moods.scores}
    )


if __name__ == "__main__":
    build().save("smiles.json")
