"""From a graph to an ONNX file. `xdl_onnx.save` is the way in."""
