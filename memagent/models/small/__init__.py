"""A small model as the memory agent: code keeps the bank and finds the candidates, and the model decides."""

from .agent import SmallModel

__all__ = ["SmallModel"]
