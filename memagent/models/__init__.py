"""The memory agent's back ends."""
