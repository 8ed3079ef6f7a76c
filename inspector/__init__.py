"""Read, verify, partition and draw XLA's HLO text."""

__version__ = "1.0.0"
