"""Measurements. `make bench` runs them; docs/results.md holds the figures and the method."""
