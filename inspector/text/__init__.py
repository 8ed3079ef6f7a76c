"""Files to text to IR, and IR back to text."""
