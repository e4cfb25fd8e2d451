"""Regularisers in pixel space."""
