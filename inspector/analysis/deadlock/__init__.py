"""Whether a module can hang."""
