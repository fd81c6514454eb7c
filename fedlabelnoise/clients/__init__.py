"""What happens on a client: the step, P-models, losses and the trainer."""
