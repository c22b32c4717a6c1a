"""Runs one job. Imports no Snakemake."""
