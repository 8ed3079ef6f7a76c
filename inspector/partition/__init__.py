"""From a sharded module to one with a computation for each device."""
