"""Check a deployment's memory path, from a review's write to an agent's action. See docs/scopes.md."""
