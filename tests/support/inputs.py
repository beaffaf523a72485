"""Making, listing and reading inputs."""

import io
import tarfile
import zipfile

from skerry.schema.job import JobSpec
from skerry.worker.media.listing.found import Found, Skipped
from skerry.worker.media.listing.inputs import list_inputs
from skerry.worker.media.sources.opening import open_source


def job(*inputs, **options):
    return JobSpec(graph="graph.json", inputs=inputs, **options)


def found(*inputs, **options):
    return [e.source for e in list_inputs(job(*inputs, **options)) if isinstance(e, Found)]


def skipped(*inputs, **options):
    listed = list_inputs(job(*inputs, **options))
    return {e.source: e.reason for e in listed if isinstance(e, Skipped)}


def read(source):
    with open_source(source) as file:
        return file.read()


def packed(suffix, members):
    """An archive's bytes."""
    buffer = io.BytesIO()
    if suffix == ".zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{suffix[5:]}") as archive:
            for name, data in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()
