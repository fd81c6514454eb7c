"""Coordinators, planners, server rules, recipes and the registry."""
