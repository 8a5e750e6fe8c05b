# xdl sweep examples/sweep/digits.yaml
devices: [TDA4VM, AM62A, AM68A]
options:
  tensor_bits: [8, 16]
timeout: 5m

models:
  - name: digits
    model: ../digits/model.onnx
    data: ../digits/held_out.npz
    calibration: ../digits/calibration.npz
