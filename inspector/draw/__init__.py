"""Graphviz pictures."""
