"""Faster inference: int8 and AMX linear layers, padded batches and CUDA graphs."""
