"""Analyses that run many fits."""
