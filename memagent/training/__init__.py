"""Teach an open model to be the memory agent. Only the commands are public; see docs/evaluation.md."""
