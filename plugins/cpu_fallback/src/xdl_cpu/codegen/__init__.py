"""A small typed layer over llvmlite, and the description of each target CPU."""
