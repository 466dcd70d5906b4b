"""How benchmarks are run, timed and reported."""
