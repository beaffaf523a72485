"""Reads what OpenCV's `cv::gapi::serialize` writes: bytes, then records, then a graph."""
