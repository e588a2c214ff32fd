"""Building and finding the benchmarks."""
