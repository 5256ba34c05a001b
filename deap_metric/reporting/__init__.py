"""The HTML page that reports extend, and the style of all plots."""
