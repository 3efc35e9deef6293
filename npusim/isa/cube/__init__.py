"""The cube unit's product, Mmad, and Fixpipe, which drains its results."""
