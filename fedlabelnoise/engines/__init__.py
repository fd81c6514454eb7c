"""What carries plans to hosts and replies back: Flower, or a plain loop."""
