"""The parts of the screen around the panels, and their layout."""
