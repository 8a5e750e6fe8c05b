"""`xdl eval`: the accuracy of a model on labelled data, on the CPU and offloaded."""
