# This profile is loaded even when --profile is given, so it must have no executor settings.

# Trials run inside Snakemake's process and share its Dask cluster, which saves seconds per job.
force-use-threads: true
# The default scheduler solves an integer program for each job that it starts.
scheduler: greedy
scheduler-subsample: 20
rerun-incomplete: true
quiet: [host, reason]
