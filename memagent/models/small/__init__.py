"""A small model as the memory agent, and the search for lost values that serves it."""

from .agent import SmallModel

__all__ = ["SmallModel"]
