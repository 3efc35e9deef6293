"""The child process that runs compiled code, and how its calls reach the API."""
