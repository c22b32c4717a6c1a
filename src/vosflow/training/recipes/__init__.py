"""One training recipe for each network: its initialization, its batches and its loss."""
