"""Judges a finished crawl again, from its audit log."""
