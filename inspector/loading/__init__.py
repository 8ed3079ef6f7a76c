"""All that touches files and processes."""
