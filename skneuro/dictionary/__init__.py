"""Which patterns: convolutional dictionary learning for spike trains."""
