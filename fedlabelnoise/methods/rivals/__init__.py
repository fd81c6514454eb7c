"""Methods from other papers."""
