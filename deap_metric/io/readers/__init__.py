"""Reading the cells of a file, in each format."""
