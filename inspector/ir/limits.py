"""Bounds far above real use, so that damaged input is refused before it exhausts the machine."""

TEXT_BYTES = 2 << 30  # of a file, and of what it decompresses to
NESTING = 100  # brackets within brackets
RANK = 256
DEVICES_EXPANDED = 1 << 20
SYNTAX_ERRORS = 1000  # per file
