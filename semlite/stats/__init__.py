"""Statistics of a solved model."""
