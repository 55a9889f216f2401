"""Maximum likelihood for random intercepts at two levels."""
