"""All that the scheduler knows of the worker. It imports no other part.

Graphs, models and media stay behind these modules, which take and give job specs, rows and text.
Only `originals`, `preview` and `tuning.trial` load a runtime or a decoder when they are imported.
"""
