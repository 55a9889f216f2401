"""Classic data sets."""
