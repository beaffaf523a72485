"""Writing a job's pictures as new versions of their sources.

Workers encode a video's frames as `pieces`, which `joining` puts into the source's kind of
container with its `sound`. `stills` writes photos, pages and animations.
"""
