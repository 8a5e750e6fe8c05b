"""One HTML file for the findings of `check`, `compare`, `eval` or `sweep`."""
