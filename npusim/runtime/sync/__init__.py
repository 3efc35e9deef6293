"""Flags, cross-core signals and deadlock."""
