"""One file for each version of the store's format. A released one never changes."""
