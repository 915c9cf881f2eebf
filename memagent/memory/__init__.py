"""The memory method: what is kept, and when it is recalled. It uses no thread, store, SDK or settings."""
