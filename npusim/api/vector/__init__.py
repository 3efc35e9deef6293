"""The vector unit's calls. Each module lists its share in `__all__`."""
