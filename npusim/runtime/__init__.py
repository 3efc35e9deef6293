"""Runs a kernel's body on simulated cores: memory, issue, synchronisation and the resulting Run."""
