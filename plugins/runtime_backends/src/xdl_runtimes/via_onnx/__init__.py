"""What the runtimes that read ONNX have in common: how they judge nodes, and get their model."""
