"""Budgets: their file format, and how much of one a module uses."""
