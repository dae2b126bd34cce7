"""How plain Python functions are compiled and scheduled on each device."""
