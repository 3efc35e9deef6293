"""Loops that wait for another core by reading GM."""
