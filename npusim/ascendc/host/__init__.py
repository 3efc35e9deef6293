"""What a program's host code can ask for: device memory, and the figures of its chip."""
