"""Named data sets, users' files, and the ways to split them among clients."""
