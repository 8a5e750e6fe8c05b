"""Which tensors get more than 8 bits (docs/precision.md).

    options -> lists -> bits                            from names to a partition's precision
    trials, sensitivity, ranking -> automatic           the search, which ends in those names

The backend imports `options` at start-up, so nothing is imported here.
"""
