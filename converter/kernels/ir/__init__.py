"""The graph, and the builder that keeps it simple."""
