"""Intercept a model call where an SDK's HTTP client sends it."""
