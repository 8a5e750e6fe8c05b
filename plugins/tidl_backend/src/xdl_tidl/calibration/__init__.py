"""How ranges, weights and biases are fitted to the calibration data.

The backend imports `options` at start-up, so nothing is imported here.
"""
