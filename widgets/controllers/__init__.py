"""What the keys do. Each controller has one job, is given only what it needs, and lists its commands by name."""
