"""Set up and start a federation on real machines, with Flower's SuperLink and SuperNodes."""
