"""Reconstruction methods. Each is an object with `step()`, whose attributes hold its whole state."""
