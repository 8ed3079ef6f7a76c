"""The output formats of `verify`."""
