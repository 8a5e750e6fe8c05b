"""Detectors: their outputs as boxes, and their COCO AP."""
