"""Reads what is inside ONNX and OpenVINO files, with no runtime."""
