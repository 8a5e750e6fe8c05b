"""The operators of the domain `mxnet`."""
