"""Networks and frozen feature extractors."""
