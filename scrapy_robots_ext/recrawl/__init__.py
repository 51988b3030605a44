"""Fetches only what has changed since earlier runs: the mixin's `sitemap_history`."""
