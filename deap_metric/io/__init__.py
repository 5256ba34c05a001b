"""Tables: reading them, choosing their columns, encoding, scaling and writing them."""
