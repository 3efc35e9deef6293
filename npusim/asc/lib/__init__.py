"""Libraries for the host side of a script."""
