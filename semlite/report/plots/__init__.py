"""Plots other than the path diagram."""
