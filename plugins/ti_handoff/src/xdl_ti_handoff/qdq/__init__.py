"""`xdl export --format qdq`: the calibrated quantization as a standard ONNX model."""
