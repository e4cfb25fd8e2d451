"""Files: images in, results out."""
