"""Exploratory factors: their start, and their rotation after the fit."""
