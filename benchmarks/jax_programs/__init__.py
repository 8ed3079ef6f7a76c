"""Small programs that use much of JAX. They run in the Python that has JAX, and know nothing of hlo-inspect."""
