# `make examples` fetches the photos and the model; so do ../photos.py and resnet18.py.
graph: graph.json
inputs: [../photos]
networks:
  classifier:
    model: resnet18.onnx
    precision: auto
    color: rgb
    scale: 1/255
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
