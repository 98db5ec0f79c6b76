"""Drivers that cut a checked job into tasks and hand them to the kernels."""
