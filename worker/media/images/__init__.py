"""Decodes still pictures and tensors, known by their content."""

from skerry.worker.media.images.formats import decode_images, is_image

__all__ = ["decode_images", "is_image"]
