"""Optical flow back ends."""
