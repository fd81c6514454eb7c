"""Arrays in, a verdict out: no training and no I/O."""
