"""Questions about a module. Each tolerates a wrong program, and none does I/O."""
