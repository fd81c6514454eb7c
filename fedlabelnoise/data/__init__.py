"""Named data sets, and the ways to split them among clients."""
