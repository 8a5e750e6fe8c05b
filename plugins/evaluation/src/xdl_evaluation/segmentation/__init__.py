"""Segmenters: their outputs as maps of classes, and their mean IoU."""
