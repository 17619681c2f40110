"""ONNX files and blobs, read without their weights."""
