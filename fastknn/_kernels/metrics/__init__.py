"""The metrics, shared by every path and device."""

from .columns import PARTS, Parts
from .definitions import CHORD, DEFINITIONS, DOT, L1, L2, MAX, ROOT, STRAIGHT
from .preparations import unchanged

__all__ = ["CHORD", "DEFINITIONS", "DOT", "L1", "L2", "MAX", "PARTS", "ROOT", "STRAIGHT", "Parts", "unchanged"]
