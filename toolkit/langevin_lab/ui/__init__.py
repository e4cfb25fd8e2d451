"""Plots and panels, shared by the apps and notebooks."""
