"""Secure aggregation's rules and arithmetic. Its protocol is in `engines/flower/secagg_plus`."""
