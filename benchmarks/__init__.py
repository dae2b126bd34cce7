"""Timings and accuracy tables. Run a module with `python -m benchmarks.NAME`."""
