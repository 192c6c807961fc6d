"""Planning the study's jobs, running them on Dask, and merging their outputs."""
