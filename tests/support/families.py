"""Runs a model as its family describes it, with no task or job around it."""

import skerry
from skerry.worker.models.families import open_model
from skerry.worker.models.family import Request


def compiled(path, task=None, **options):
    family = open_model(str(path))
    request = Request(task or family.tasks[0], family.labels, options)
    image = skerry.Image("image")
    graph = skerry.Graph([image], dict(family.build(image, {"model": "net"}, request)))
    return skerry.compile(graph, networks={"net": family.networks(request)["model"]}, threads=1)
