"""Which tensors get more than 8 bits.

The backend imports `options` at start-up, so nothing is imported here.
"""
