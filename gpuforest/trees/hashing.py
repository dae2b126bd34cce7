"""Randomness as a hash of (seed, tree, a node's path, slot), so no result depends on the order of work."""

from numpy import int64, uint64

from gpuforest.kernels.cpu import Number, rule

# SplitMix64's constants.
_GOLDEN = uint64(0x9E3779B97F4A7C15)
_FIRST = uint64(0xBF58476D1CE4E5B9)
_SECOND = uint64(0x94D049BB133111EB)


@rule
def derive(key: Number, slot: Number) -> Number:
    """A fresh 64-bit key for each slot of a key."""
    a = uint64(key) + (uint64(slot) + uint64(1)) * _GOLDEN
    b = (a ^ (a >> uint64(30))) * _FIRST
    c = (b ^ (b >> uint64(27))) * _SECOND
    return c ^ (c >> uint64(31))


@rule
def below(key: Number, n: Number) -> Number:
    """An even draw from range(n), n ≤ 2³², that uses the key's upper half."""
    return int64(((key >> uint64(32)) * uint64(n)) >> uint64(32))
