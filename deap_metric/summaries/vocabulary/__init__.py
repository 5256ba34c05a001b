"""The words of a summary: terms, quantifiers and conditions, their files, and rows in them."""
