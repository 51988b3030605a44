"""Walks the sitemaps of sites, for the spider mixin and the command."""
