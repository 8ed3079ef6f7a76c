"""A NumPy evaluator of HLO, which proves a partition right."""
