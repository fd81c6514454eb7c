"""One run: its settings, its hosts, its loop and its folder."""
