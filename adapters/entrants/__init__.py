"""memagent as the memory system of a memory benchmark. See docs/evaluation.md."""
