"""The public classes: checks and wiring, no numerics."""
