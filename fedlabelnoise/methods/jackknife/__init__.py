"""Judge each label by a model that never saw it, from sums over the clients alone."""
