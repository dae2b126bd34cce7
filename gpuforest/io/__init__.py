"""Rasters, labels, tiles and the model file."""
