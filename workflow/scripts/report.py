"""Write the report of a run."""

from pathlib import Path

from stackcade.report.reproduction import write_study_report
from stackcade.utils.atomic_write import use_staging_directory

trials_path, page_path = Path(snakemake.input.results[0]), Path(snakemake.output.page)
with use_staging_directory(page_path.parent) as staging_directory:
    write_study_report(trials_path.parent, snakemake.params.papers, staging_directory)
