# `make examples` fetches the photos and the classifier. The detector is UltraFace: take
# models/onnx/version-RFB-320.onnx from
# https://github.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB
# and put it in this folder, or name it with `--net detector=PATH`.
graph: graph.json
inputs: [../../../examples/photos]
networks:
  detector:
    model: version-RFB-320.onnx
    color: rgb
    mean: [127, 127, 127]
    std: [128, 128, 128]
  classifier:
    model: ../../../examples/classify/resnet18.onnx
    precision: auto
    color: rgb
    scale: 1/255
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
