"""Offline training of the papers' networks."""
