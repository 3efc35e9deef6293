"""From C++ source to something that runs: headers, the three passes, the cache and CMake."""
