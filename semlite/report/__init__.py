"""Text, tables and plots. No statistics are computed here."""
