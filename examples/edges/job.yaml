# `python examples/photos.py` fills the folder; or name your own: skerry run job.yaml ~/Pictures
graph: graph.json
inputs: [../photos]
