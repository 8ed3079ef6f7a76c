"""Reading and propagating shardings."""
