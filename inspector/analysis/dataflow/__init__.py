"""Where a value comes from, and how often code runs."""
