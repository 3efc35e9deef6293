// A launch needs nothing more here, on whatever it would have run.
