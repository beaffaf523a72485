"""The `media` export, with its sources' EXIF and tags. Thumbnails are never kept."""

from functools import partial

from skerry.scheduler.exports import media

members = partial(media.members, keep_metadata=True)
