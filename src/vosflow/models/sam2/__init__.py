"""SAM 2.1 at any input size, batch-first, shared by several backends."""
