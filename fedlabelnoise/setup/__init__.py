"""From keys to an experiment that is ready to start or to resume."""
