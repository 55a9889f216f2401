"""Maximum likelihood for incomplete rows."""
