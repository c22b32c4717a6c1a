"""Cache keys, shards and resource estimates. Imports neither torch nor Snakemake."""
