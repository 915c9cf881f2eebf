"""The prompts, one text file each. `memagent.templates` renders them."""
