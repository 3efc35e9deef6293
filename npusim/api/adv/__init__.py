"""The library's high-level vector calls."""
