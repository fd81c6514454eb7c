"""The side that holds data: serving a plan, and on a site consent and the log of what it sent."""
