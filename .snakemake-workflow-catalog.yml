# How the Snakemake workflow catalog describes this workflow.
usage:
  mandatory-flags:
    desc: >-
      Clone the repository, and activate the environment of environment.yml or of `make install`:
      the rules import the stackcade package. Add `--configfile config/quick.yaml` for a short run.
    flags: --cores all
  # Jobs run in the environment that Snakemake itself runs in.
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: true
