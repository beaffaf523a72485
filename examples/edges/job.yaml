# `python examples/photos.py` fills the folder; or name your own photos and videos:
# skerry run job.yaml ~/Pictures clip.mp4 --fps 2
graph: graph.json
inputs: [../photos]
