"""`xdl run --draw`: boxes or masks on the input picture."""
