"""The keys of a run: their definitions, their check, and the files that hold them."""
