"""ONNX-ML: the operators that converters of scikit-learn, LightGBM and XGBoost write."""
