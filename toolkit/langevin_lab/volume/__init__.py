"""A stack or a folder of slices, reconstructed one by one into a folder of results and one volume."""
