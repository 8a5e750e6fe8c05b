"""`xdl sweep`: models x SoCs x options, as one table and one page."""
