"""Small videos like the samples: four flat quadrants, and the frame's number in a band."""

import io
import json
from fractions import Fraction

import av
import numpy as np

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.video import plan_segments, read_video
from skerry.worker.media.video.sharing import Costs

QUADRANTS = [[50, 40, 210], [60, 190, 40], [205, 60, 45], [55, 205, 225]]  # BGR


def picture(number, width=128, height=96):
    image = np.empty((height, width, 3), np.uint8)
    y, x = height // 2, width // 2
    image[:y, :x], image[:y, x:], image[y:, :x], image[y:, x:] = QUADRANTS
    bits = number >> (7 - np.arange(width) * 8 // width) & 1
    image[height * 5 // 12 : height * 7 // 12] = (bits * 255)[:, None]
    return image


def textured(number, width=128, height=96):
    """The picture under noise, so that each frame takes kilobytes."""
    noise = np.random.default_rng(number).integers(-40, 40, (height, width, 1))
    return (picture(number, width, height) + noise).clip(0, 255).astype(np.uint8)


def packet_spans(data):
    with av.open(io.BytesIO(data)) as container:
        return [(p.pos, p.size) for p in container.demux(video=0) if p.size and p.pos is not None]


def number_in(image):
    """The number drawn in an 8-bit frame, which wraps at 256."""
    height, width = image.shape[:2]
    cells = [image[height // 2, width * (2 * k + 1) // 16].mean() > 128 for k in range(8)]
    return sum(int(bit) << (7 - k) for k, bit in enumerate(cells))


def quadrants_of(image):
    h, w = image.shape[:2]
    corners = [(y, x) for y in (1, 5) for x in (1, 5)]
    parts = [
        image[h * y // 8 : h * (y + 2) // 8, w * x // 8 : w * (x + 2) // 8] for y, x in corners
    ]
    return np.array([part.mean(axis=(0, 1)) for part in parts])


def write_video(
    path,
    frames=36,
    *,
    codec="libx264",
    rate=25,
    gop=10,
    size=(128, 96),
    pixels=None,
    options=None,
    muxer=None,
    prepare=None,
    draw=picture,
):
    """The extension picks the container. `prepare` gets the stream before the first frame."""
    quiet = {
        "libx264": {"x264-params": "scenecut=0:b-adapt=0"},
        "libx265": {"x265-params": "log-level=none:scenecut=0:pools=none:frame-threads=1"},
        "mpeg2video": {"bf": "2", "sc_threshold": "1000000000"},
        "mpeg4": {"bf": "2", "sc_threshold": "1000000000"},
    }
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate, options=quiet.get(codec, {}) | (options or {}))
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = pixels or ("yuvj420p" if codec == "mjpeg" else "yuv420p")
        stream.codec_context.gop_size = gop
        stream.codec_context.thread_count = 1
        if size[0] >= 720:  # Untagged, a large video would be taken for BT.709.
            stream.codec_context.colorspace = 5
        if prepare:
            prepare(stream)
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(draw(number, *size), "bgr24")
            frame.pts, frame.time_base = number, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def _collect(data, options, **how):
    items = []
    try:
        for item in read_video(io.BytesIO(data), options, **how):
            items.append(item)
    except MediaError as error:
        return items, error
    return items, None


def read_both_ways(data, threads=1, **settings):
    """The items and the error of a whole read, having checked that segments give the same."""
    options = MediaOptions.model_validate(settings)
    items, error = _collect(data, options, threads=threads)
    joined, errors = [], []
    planned = plan_segments(io.BytesIO(data), options, target=1, costs=Costs(frame_seconds=60))
    for segment in json.loads(json.dumps(planned)):
        part, fault = _collect(data, options, segment=segment)
        assert fault or len(part) == segment["frames"]
        joined += part
        errors += [fault] if fault else []
    assert [(i.index, i.time) for i in joined] == [(i.index, i.time) for i in items]
    assert all(np.array_equal(a.image, b.image) for a, b in zip(joined, items, strict=True))
    assert str(min(errors, key=lambda fault: fault.time, default=None)) == str(error)
    return items, error
