"""Many runs from one file, and the tables that compare them."""
