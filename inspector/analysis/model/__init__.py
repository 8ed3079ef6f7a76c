"""The module in its author's terms: Python lines, scopes, phases and repeated blocks."""
