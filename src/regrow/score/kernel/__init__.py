"""The in-process back end: numba kernels, and the layouts that they read."""
