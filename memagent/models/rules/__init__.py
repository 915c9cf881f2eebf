"""A memory agent with no model and no cost: the baseline that a model has to beat."""

from .agent import Recaller, Rules
from .listing import Rule, rules_in

__all__ = ["Recaller", "Rule", "Rules", "rules_in"]
