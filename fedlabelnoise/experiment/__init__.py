"""What follows from the settings: who holds which samples, the method, and its evaluator."""
