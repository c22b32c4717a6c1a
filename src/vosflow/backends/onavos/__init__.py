"""Networks for the OnAVOS loop."""
