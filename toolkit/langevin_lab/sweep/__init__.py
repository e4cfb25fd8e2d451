"""Grids of runs: the sweep file, its cells, running them on Dask, and their results."""
