"""Figures and pages, from what run folders hold."""
