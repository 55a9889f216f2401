"""Newton's method for any objective."""
