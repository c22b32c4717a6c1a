"""Appearance vector back ends."""
