"""Liveness, aliases and donation."""
