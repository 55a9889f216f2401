"""The path diagram: from estimates to a graph, a layout and a picture."""
