"""Showing results: in the terminal, as JSON, as a trace, as a page and as the profiler's CSV files."""
