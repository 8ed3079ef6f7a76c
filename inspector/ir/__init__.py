"""The data that everything else works on. It holds wrong programs as readily as right ones."""
