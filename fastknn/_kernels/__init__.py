"""Compiled code: arrays in, arrays out. Imports only from `_runtime`."""
