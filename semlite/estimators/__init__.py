"""Discrepancies between a sample and a model, with their derivatives."""
