"""Finding a summary: the possible sentences, their scores, and the ways to choose among them."""
