"""Running one tiling: the task, the workers and the kept results."""
