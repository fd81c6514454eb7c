"""Accuracy, detection scores and the bounds of DFLMV's theorems."""
