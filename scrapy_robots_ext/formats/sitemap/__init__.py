"""Sitemaps in every form that sites serve."""
