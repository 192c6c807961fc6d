"""The estimators' inputs, in memory or in Dask collections: validation and partitioning."""
