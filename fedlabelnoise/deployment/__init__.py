"""Set up and start a federation on real machines, which talk by Flower's Fleet API."""
