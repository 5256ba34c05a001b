"""Sentences as the reader gets them: measured, worded, plotted and saved."""
