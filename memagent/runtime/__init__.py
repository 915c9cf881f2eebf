"""Runs in progress, with their locks, threads and deadlines."""
