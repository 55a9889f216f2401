"""The parameter table and the moments that it implies."""
