"""Benchmarks of stackcade and its peers. Run them with `python -m benchmarks`."""
