"""The coordinator's side of a run: the loop, the check of replies, checkpoints and the log."""
