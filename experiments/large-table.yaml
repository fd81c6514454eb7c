# For the memory of a large table. make_large_table.py writes its data-dir.
dataset: files
true-label-column: truth
clients: 10
rounds: 2
