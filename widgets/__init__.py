"""The terminal UI. It draws what `inspector.report` has worked out, and never parses or analyses."""
