"""The collectives that shardings imply, worked out without writing the devices' programs."""
