"""Sampling variability: covariance of estimates, tests, resampling."""
