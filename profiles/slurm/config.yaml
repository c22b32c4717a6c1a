# snakemake --profile profiles/slurm
executor: slurm
jobs: 50
retries: 2
keep-going: true
latency-wait: 60
# squeue works at any site. With accounting, sacct also reports why a job failed.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
# Without slurm_account, the plugin runs `sacct` to guess one, so that program must be installed.
# If it finds none, jobs are submitted without an account.
# default-resources:
#   slurm_account: my-lab
#   slurm_partition: main
