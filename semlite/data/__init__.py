"""Frames to numbers and sufficient statistics."""
