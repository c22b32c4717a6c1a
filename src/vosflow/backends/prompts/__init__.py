"""Backends that turn boxes and points into masks."""
