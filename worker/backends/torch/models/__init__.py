"""Networks as functions of tensors on the device, from `.pt2` and ONNX files."""
