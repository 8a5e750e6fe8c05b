"""`xdl export --format edgeai`: a package in the layout of TI's tools."""
