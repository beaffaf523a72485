"""A job of `track` on videos of an hour. Its rows are made up, and go through a worker's commit."""

import shutil
from pathlib import Path

import av

from skerry.scheduler.jobs.submission import submit
from skerry.schema.job import JobSpec
from skerry.storage.db.database import Database
from skerry.storage.queue import commits, leases, planning
from skerry.storage.results.result_rows import NewResult, Provenance
from tests.support.tracks import moving_detector
from tests.support.videos import write_video

RATE, FRAMES, SIZE = 25, 90_000, (320, 180)
OBJECTS, STAY = 4, 250  # So many are in sight, each for so many frames.


def write_long_video(path: Path, frames: int) -> None:
    """One group of pictures, again and again."""
    write_video(path, STAY, rate=RATE, gop=STAY, size=SIZE)
    with av.open(str(path.rename(path.with_stem("group")))) as short, av.open(path, "w") as long:
        source = short.streams.video[0]
        stream = long.add_stream_from_template(source)
        packets = [packet for packet in short.demux(source) if packet.size]
        for turn in range(frames // STAY):
            for packet in packets:
                copy, shift = av.Packet(bytes(packet)), turn * source.duration
                copy.stream, copy.time_base = stream, source.time_base
                copy.pts, copy.dts = packet.pts + shift, packet.dts + shift
                copy.duration, copy.is_keyframe = packet.duration, packet.is_keyframe
                long.mux(copy)


def made_up(source: str, frame: int, names: dict[str, str]) -> NewResult:
    """Each object walks from left to right, and crosses the line halfway."""
    ages = [frame + place * STAY // OBJECTS for place in range(OBJECTS)]
    tracks = [age // STAY * OBJECTS + place + 1 for place, age in enumerate(ages)]
    by_role = {
        "boxes": [[age % STAY, 40 * place, 30, 36] for place, age in enumerate(ages)],
        "scores": [0.5 + age % 499 / 1000 for age in ages],
        "labels": ["person", "person", "car", "bicycle"],
        "tracks": tracks,
        "events": [
            {"name": "gate", "track": track, "kind": "forward"}
            for track, age in zip(tracks, ages, strict=True)
            if age % STAY == STAY // 2
        ],
    }
    outputs = {names[role]: value for role, value in by_role.items()}
    return NewResult(source, frame, frame / RATE, *SIZE, outputs=outputs, decode_ms=2, run_ms=5)


def tracked_job(database: Database, media: Path, rows: int) -> tuple[str, str, float]:
    """The job, its first video, and that video's seconds."""
    (folder := media / "videos").mkdir(parents=True)
    frames = min(rows, FRAMES)
    write_long_video(media / "long.mp4", frames)
    count = -(-rows // frames)
    sources = [str(shutil.copy(media / "long.mp4", folder / f"{n:02}.mp4")) for n in range(count)]
    spec = {"task": "track", "inputs": folder, "model": str(moving_detector(media / "fox.onnx"))}
    spec["options"] = {"lines": {"gate": [[140, 0], [140, 180]]}}
    job = submit(database, JobSpec.parse(spec), queue="cpu")
    names = {role: name for name, role in job.roles.items()}
    made = Provenance(job.graph, True, "cpu", "benchmark", {}, {})
    for source in sources:
        listed = {"last": source == sources[-1], "lease_seconds": 3600}
        planning.add_sources(database, job.id, {source: None}, {}, **listed)
        lease = leases.claim(database, "benchmark", 3600, job_id=job.id)
        found = [made_up(source, frame, names) for frame in range(frames)]
        commits.commit(database, lease, commits.Outcome(found, made, 1, 0.001))
    print(f"committed {count} videos of {frames:,} frames")
    return job.id, sources[0], frames / RATE
