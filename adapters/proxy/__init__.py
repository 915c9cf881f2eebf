"""The proxy: an agent in any language needs only a new base URL."""
