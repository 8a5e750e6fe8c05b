"""The tuner: times what the lowerings offer through `Schedule.choose`, and keeps the winners.

`modes`, `search` and `file` know nothing of the CPU. `trials` and `tuner` tie them to it.
"""
