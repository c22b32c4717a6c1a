"""Online adaptive video object segmentation, the baseline."""
