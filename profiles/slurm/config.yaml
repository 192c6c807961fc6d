# Set the account and partition in SBATCH_ACCOUNT and SBATCH_PARTITION: see docs/slurm.md.
__use_yte__: true
__definitions__:
  - from os import environ
  - from stackcade.study.execution.slurm import patch_job_state_query, select_status_command
  # Without this, Snakemake hangs on a job that was cancelled or preempted.
  - patch_job_state_query()

executor: slurm
jobs: 100
# A retry requests twice the memory and time.
retries: 2
# Local rules run on the submitting host, which other people share.
local-cores: 2
# Shared file systems can be slow to show a new file.
latency-wait: 60

slurm-status-command: ?select_status_command()
slurm-init-seconds-before-status-checks: 10
slurm-logdir: logs/slurm

default-resources:
  slurm_account: ?repr(environ.get("SBATCH_ACCOUNT", ""))
  slurm_partition: ?repr(environ.get("SBATCH_PARTITION", ""))
  mem_mb: 4000 * attempt
  runtime: 60 * attempt
