"""The verifier: a registry, an engine, and rules by topic."""
