"""The `Report` type, and its renderers."""
