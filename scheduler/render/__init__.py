"""Shows a job's items: plain for the web page, and with their results drawn on them for exports.

`gallery` and the exports run in the caller's process, which loads no decoder. They send `requests`
through `processes` to `child`, which paints with `drawing`.
"""
