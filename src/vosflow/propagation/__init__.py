"""Propagation of masks through a video: flow, keyframes, detection and refinement."""
