"""The benchmarks' J and F, and their summaries."""
