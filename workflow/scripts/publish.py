"""Update the reference report and the README from a complete run."""

from pathlib import Path

from stackcade.report.reproduction import publish_reference_report

trials_path = Path(snakemake.input.results[0])
publish_reference_report(
    trials_path.parent, snakemake.params.papers, Path(snakemake.params.reference), Path("README.md")
)
