"""GM arguments, on-chip space and the bytes in both."""
