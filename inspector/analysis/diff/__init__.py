"""Comparing two modules."""
