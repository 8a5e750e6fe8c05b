"""`xdl compare`: two sessions, layer by layer (docs/compare.md).

    matching -> observer, cutting -> tally -> verdict -> advice        joined by `pipeline`

Every command imports `command`, so nothing is imported here.
"""
