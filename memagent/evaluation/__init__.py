"""The ablation runner behind `memagent ablate`. `Task` is public; see docs/evaluation.md."""

from .task import Task

__all__ = ["Task"]
