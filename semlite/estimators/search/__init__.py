"""Finding the lowest minimum, where one run of Newton's method may not."""
