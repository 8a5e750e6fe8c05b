"""Generated kernels. Each is a frozen description that can emit its own code."""
