"""Estimates of time and memory on a SoC (docs/estimates.md). They need no calibration.

    work, memory -> timing -> partition        for the C7x
    arm                                        for what is not offloaded

The backend imports `options` at start-up, so nothing is imported here.
"""
