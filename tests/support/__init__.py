"""A GPU on the CPU, for tests: a strict stand-in for CuPy, and a runner for real kernels."""
