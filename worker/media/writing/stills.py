"""Writes pictures in the format of their source: a photo, its pages, or an animation.

Each file is made anew from pixels, so no thumbnail, further image or trailing video of the source
can be in it. Its pixels are upright, and it has no tag of orientation.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import ExifTags, Image, JpegImagePlugin

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.detect import decode_images, format_of
from skerry.worker.media.images.pillow import allow

_TAG = ExifTags.Base
# What is kept on request. Other tags say how the pixels lie, or may hold a preview of them.
_MAIN_TAGS = (
    *(_TAG.Make, _TAG.Model, _TAG.Software, _TAG.DateTime),
    *(_TAG.Artist, _TAG.Copyright, _TAG.ImageDescription),
)
_NOT_KEPT = (_TAG.MakerNote, _TAG.ExifImageWidth, _TAG.ExifImageHeight, ExifTags.IFD.Interop)
_WITHOUT_ALPHA = ("JPEG", "PNM", "NumPy file")


@dataclass
class _Source:
    """What a new file takes over, as arguments of Pillow's `save`."""

    data: bytes
    is_gray: bool = False
    tags: dict[str, Any] = field(default_factory=dict)
    timing: dict[str, Any] = field(default_factory=dict)
    jpeg: dict[str, Any] = field(default_factory=lambda: {"quality": 92})


def rewrite(
    data: bytes,
    pictures: Sequence[Callable[[], Any]],
    options: MediaOptions,
    *,
    hides: bool,
    keep_metadata: bool,
) -> bytes:
    """`pictures` gives each page in turn, as a job with these options made it.

    Where they are made to hide something, what they change is opaque, so that alpha shows no more.

    Raises:
        MediaError: The source has more pages.
    """
    format = format_of(data)
    source = _described(data, options, keep_metadata)

    def pages() -> Iterator[Any]:
        every = options.images.model_copy(update={"pages": "all", "alpha": True, "gray": False})
        originals = decode_images(data, options.model_copy(update={"images": every}), to_show=True)
        for picture, original in zip(pictures, originals, strict=False):
            image = picture()
            if format not in _WITHOUT_ALPHA and not options.images.alpha:
                image = _with_alpha(image, original, options.images.background == "white", hides)
            yield image if format == "NumPy file" else _as_rgb(image, source.is_gray)
        if next(originals, None) is not None:
            raise MediaError(f"the job did not process its pages after page {len(pictures)}")

    out = io.BytesIO()
    _WRITERS[format](out, pages(), source)
    return out.getvalue()


def _described(data: bytes, options: MediaOptions, keep_metadata: bool) -> _Source:
    source = _Source(data)
    pillow_heif.register_heif_opener()
    allow(int(options.max_megapixels * 1e6))
    # Pillow reads fewer files than Skerry does. The others go without what it would tell.
    with suppress(Exception), Image.open(io.BytesIO(data)) as image:
        source.is_gray = image.mode.startswith(("1", "L", "I"))
        if isinstance(image, JpegImagePlugin.JpegImageFile) and image.mode != "CMYK":
            sampling = JpegImagePlugin.get_sampling(image)
            source.jpeg = {"qtables": image.quantization, "subsampling": sampling}
        if (dpi := image.info.get("dpi")) and all(1 < each < 2**16 for each in dpi):
            source.tags["dpi"] = tuple(map(float, dpi))
        profile = image.info.get("icc_profile")
        if profile and options.images.color == "stored" and image.mode != "CMYK":
            source.tags["icc_profile"] = profile
        if image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "n_frames", 1) > 1:
            source.timing = _timing(image)
        if keep_metadata and (exif := _without_previews(image.getexif())):
            source.tags["exif"] = exif.tobytes()
    return source


def _timing(image: Any) -> dict[str, Any]:
    loop, durations = {key: image.info[key] for key in {"loop"} & {*image.info}}, []
    for index in range(bool(image.info.get("default_image")), image.n_frames):
        image.seek(index)
        image.load()
        durations.append(round(image.info.get("duration", 0)))
    return {"duration": durations, **loop}


def _without_previews(exif: Image.Exif) -> Image.Exif:
    kept = Image.Exif()
    kept.update({tag: exif[tag] for tag in _MAIN_TAGS if tag in exif})
    for directory in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo):
        if tags := {k: v for k, v in exif.get_ifd(directory).items() if k not in _NOT_KEPT}:
            kept[directory] = tags
    return kept


def _with_alpha(picture: Any, original: Any, on_white: bool, hides: bool) -> Any:
    """Give the source's transparency back. No colour is taken from it, as none was seen there."""
    same = (picture.shape[:2], picture.dtype) == (original.shape[:2], original.dtype)
    if not same or original.shape[2:] != (4,) or picture.shape[2:] == (4,):
        return picture
    top = np.iinfo(picture.dtype).max
    if original[..., 3].min() == top:
        return picture
    shown = np.broadcast_to(np.atleast_3d(picture), original[..., :3].shape).astype(np.float32)
    alpha, before = original[..., 3:] / np.float32(top), original[..., :3].astype(np.float32)
    if hides:
        before = top - (top - before) * alpha if on_white else before
        alpha[np.abs(shown - before).max(axis=2) > top / 100] = 1
    if on_white:
        alpha = np.maximum(alpha, 1 - shown.min(axis=2, keepdims=True) / top)
        shown = top - (top - shown) / np.maximum(alpha, 1 / top)
    return np.rint(np.dstack([shown.clip(0, top), alpha * top])).astype(picture.dtype)


def _as_rgb(image: Any, was_gray: bool) -> Any:
    image = np.atleast_3d(image)
    if image.shape[2] == 4 and image[..., 3].min() == np.iinfo(image.dtype).max:
        image = image[..., :3]
    is_gray = was_gray and image.shape[2] == 3 and (image == image[..., :1]).all()
    if image.shape[2] == 1 or is_gray:
        return np.ascontiguousarray(image[..., 0])
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _images(pages: Iterable[Any], *, opaque: bool = False) -> list[Image.Image]:
    """Of 8 bits, and all of one mode."""
    narrow = (p if p.itemsize == 1 else cv2.convertScaleAbs(p, alpha=1 / 257) for p in pages)
    images = [Image.fromarray(page) for page in narrow]
    mode = max((image.mode for image in images), key=len)
    if opaque and mode == "RGBA":
        white = (Image.new(mode, image.size, "white") for image in images)
        images = list(map(Image.alpha_composite, white, (each.convert(mode) for each in images)))
        mode = "RGB"
    return [image if image.mode == mode else image.convert(mode) for image in images]


def _save(out: io.BytesIO, images: list[Image.Image], format: str, **how: Any) -> None:
    if len(images) > 1:
        how |= {"save_all": True, "append_images": images[1:]}
    images[0].save(out, format, **how)


def _jpeg(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    """With the source's own tables, what has not changed loses next to nothing."""
    images = _images(pages, opaque=True)
    _save(out, images, "MPO" if images[1:] else "JPEG", optimize=True, **source.jpeg, **source.tags)


def _png(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    arrays = list(pages)
    if len(arrays) == 1 and arrays[0].itemsize == 2 and arrays[0].ndim == 3:  # Beyond Pillow.
        out.write(imagecodecs.png_encode(arrays[0]))
    else:
        images = _images(arrays) if arrays[1:] else [Image.fromarray(arrays[0])]
        _save(out, images, "PNG", **source.timing, **source.tags)


def _gif(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    images = _images(pages)
    _save(out, images, "GIF", disposal=2 if images[0].mode == "RGBA" else 1, **source.timing)


def _webp(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    how = {"lossless": True} if b"VP8L" in source.data[:16384] else {"quality": 90}
    _save(out, _images(pages), "WEBP", **how, **source.timing, **source.tags)


def _avif(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    _save(out, _images(pages), "AVIF", quality=80, speed=8, **source.timing, **source.tags)


def _heif(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    _save(out, _images(pages), "HEIF", quality=60, enc_params={"preset": "fast"}, **source.tags)


def _bmp(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    (image,) = _images(pages)
    if image.mode == "RGBA":  # Pillow's header would not say that the fourth byte is alpha.
        out.write(cv2.imencode(".bmp", np.asarray(image)[..., [2, 1, 0, 3]])[1].tobytes())
    else:
        image.save(out, "BMP")


def _pnm(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    for page in pages:
        kind, top = 5 if page.ndim == 2 else 6, np.iinfo(page.dtype).max
        out.write(f"P{kind}\n{page.shape[1]} {page.shape[0]}\n{top}\n".encode())
        out.write(np.atleast_3d(page)[..., :3].astype(page.dtype.newbyteorder(">")).tobytes())


def _tiff(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    if "exif" in source.tags:  # Only Pillow writes its directories, and only uncompressed.
        _save(out, _images(pages), "TIFF", **source.tags)
        return
    with tifffile.TiffWriter(out, bigtiff=len(source.data) > 2**30) as file:
        for page in pages:
            file.write(
                page,
                photometric="minisblack" if page.ndim == 2 else "rgb",
                compression="zlib",
                predictor=True,
                resolution=source.tags.get("dpi"),
                iccprofile=source.tags.get("icc_profile"),
                metadata=None,
                software=False,
            )


def _jpegxl(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    arrays = list(pages)
    if arrays[1:]:
        arrays = [np.stack([np.atleast_3d(np.asarray(each)) for each in _images(arrays)])]
    out.write(imagecodecs.jpegxl_encode(arrays[0], distance=1.0))


def _npy(out: io.BytesIO, pages: Iterator[Any], source: _Source) -> None:
    (page,) = pages
    np.save(out, page, allow_pickle=False)


_WRITERS = {
    "JPEG": _jpeg,
    "PNG": _png,
    "GIF": _gif,
    "WebP": _webp,
    "AVIF": _avif,
    "HEIF": _heif,
    "BMP": _bmp,
    "PNM": _pnm,
    "TIFF": _tiff,
    "JPEG XL": _jpegxl,
    "NumPy file": _npy,
}
