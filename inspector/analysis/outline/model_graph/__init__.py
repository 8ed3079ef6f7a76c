"""The outline as boxes joined by dataflow."""
