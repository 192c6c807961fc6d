"""Merge the outputs of all trial batches into the run's result tables."""

from pathlib import Path

from stackcade.study.execution.merge import merge_batch_results

results = merge_batch_results(snakemake.params.study, snakemake.input.blocks, snakemake.input.data)
results.write(Path(snakemake.output[0]).parent)
