"""Measurements. `make bench` runs them; docs/performance.md holds the figures and the method."""
