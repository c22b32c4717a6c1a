"""Detectors conditioned on a given mask."""
