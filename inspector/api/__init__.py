"""The functions of the public API, which join several layers."""
