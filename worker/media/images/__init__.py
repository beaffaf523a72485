"""Decodes still pictures and tensors, known by their content."""

from skerry.worker.media.images.formats import decode_image, decode_images, is_image

__all__ = ["decode_image", "decode_images", "is_image"]
