"""Real servers, started on loopback for the tests and the benchmarks."""
