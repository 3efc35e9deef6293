"""Setting a run beside the profiler's files, and refitting a chip to them."""
