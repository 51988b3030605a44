"""Scrapy's side: one module for each role. They translate, and hold no policy."""
