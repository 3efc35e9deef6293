"""The compiler's built-in copies, loads and arithmetic on 2201, each as the call of the API that wraps it."""
