"""Tables for a paper, and the formats that they are written in."""
