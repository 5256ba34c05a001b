"""One module for each command: its options, then a call to the library."""
