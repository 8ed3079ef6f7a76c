"""An open module with its other stages and its edits, for the command line, the API and the UI."""
