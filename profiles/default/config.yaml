# Snakemake reads this profile by itself.
# Each output's path holds a hash of its code, settings and inputs, so no other trigger is needed.
rerun-triggers: [mtime]
# Outputs appear by an atomic rename, so one that exists is complete even if its job was killed.
ignore-incomplete: true
# The workflow takes its own lock, which a killed run cannot leave behind.
nolock: true
# A failed video in one run of a sweep must not stop the other runs.
keep-going: true
scheduler: greedy
conda-prefix: ~/.cache/vosflow/envs
