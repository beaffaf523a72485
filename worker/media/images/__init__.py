"""Decodes still images and tensors, known by their content."""

from skerry.worker.media.images.detect import (
    content_of,
    decode_images,
    decode_items,
    is_image,
    prepare_item,
)

__all__ = ["content_of", "decode_images", "decode_items", "is_image", "prepare_item"]
