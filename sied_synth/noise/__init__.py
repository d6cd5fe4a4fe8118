"""The Profile type, the noise model and its numba kernels."""
