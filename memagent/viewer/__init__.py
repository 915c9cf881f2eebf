"""Runs in a browser: a local page, or one HTML file to share."""

from .document import page

__all__ = ["page"]
