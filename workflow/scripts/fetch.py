"""Fetch and verify an original data set, or record why it is missing."""

from pathlib import Path

from stackcade.data.sources import DatasetDownloadSpec, fetch_to_file

spec = DatasetDownloadSpec(snakemake.wildcards.original, **snakemake.params.original)
provenance = fetch_to_file(spec, snakemake.config["sources"], Path(snakemake.output[0]))
Path(snakemake.log[0]).write_text(f"{provenance}\n")
