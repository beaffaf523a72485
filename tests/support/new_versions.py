"""Jobs that make pictures, videos with sound, and what a player would make of the results."""

import csv
from fractions import Fraction

import av
import numpy as np

import skerry
from skerry import ops
from skerry.scheduler.exports import saving
from skerry.schema.export_formats import Destination
from skerry.schema.records import ResultFilter
from skerry.schema.settings import Settings
from tests.support.videos import picture


def negative():
    """A graph and its roles. No pixel of its picture can pass for the source's."""
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"out": ops.bitwise_not(image)})
    return {"graph": graph, "roles": {"out": "picture"}}


def export(local_jobs, job, out, format="media", limit=None, **conditions):
    destination, only = Destination.checked(out, format), ResultFilter.parse(**conditions)
    saving.protect_files(local_jobs.database, job.id, destination)
    saving.save(Settings.load(), local_jobs.database, job, destination, only, limit)
    return out


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def lacks(folder):
    with (folder / "errors.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        return [(row["source"].rpartition("/")[2], row["frame"], row["error"]) for row in rows]


def write_clip(path, ticks=range(30), *, codec="libx264", sound="aac", draw=picture, **how):
    """Frames at these 25ths of a second, and a rising tone for as long."""
    with av.open(str(path), "w") as file:
        file.metadata.update(how.get("tags", {}))
        video = file.add_stream(codec, 25, options={"g": "10", **how.get("options", {})})
        size = video.codec_context.width, video.codec_context.height = how.get("size", (128, 96))
        video.codec_context.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        how.get("prepare", id)(video)
        audio = sound and file.add_stream(sound, 48_000, layout="mono")
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(draw(number, *size), "bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            file.mux(video.encode(frame))
        file.mux(video.encode())
        if audio:
            seconds = np.arange((ticks[-1] + 1) * 1920) / 48_000
            tone = np.sin(2 * np.pi * (300 + 100 * seconds) * seconds, dtype=np.float32) / 2
            for start in range(0, len(tone), 960):
                frame = av.AudioFrame.from_ndarray(tone[None, start : start + 960], "flt", "mono")
                frame.sample_rate, frame.pts, frame.time_base = 48_000, start, Fraction(1, 48_000)
                file.mux(audio.encode(frame))
            file.mux(audio.encode())
    return path


def heard(path):
    """The samples, and when they start, in seconds after the first frame."""
    with av.open(str(path)) as file:
        shown = next(file.decode(video=0)).time
    with av.open(str(path)) as file:
        frames = list(file.decode(audio=0))
    return np.hstack([frame.to_ndarray() for frame in frames]), frames[0].time - shown
