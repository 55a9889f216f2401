"""Entry points: options in, result object out."""
