"""Parallel execution: thread pools and their limits, and task graphs on threads or Dask."""
