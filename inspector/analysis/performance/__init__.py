"""What instructions cost."""
