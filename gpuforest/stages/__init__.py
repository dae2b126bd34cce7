"""The steps of a method: arrays in, arrays out, on either device."""
