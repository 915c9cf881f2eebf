"""Show runs in a browser, on a local page or in one HTML file that can be shared."""

from .document import page

__all__ = ["page"]
