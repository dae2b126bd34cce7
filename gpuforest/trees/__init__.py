"""The tree engine: the same forests from the same seed on either device."""
