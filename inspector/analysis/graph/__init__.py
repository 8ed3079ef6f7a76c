"""Users, callers, orders and paths."""
