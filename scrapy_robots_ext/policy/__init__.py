"""Decisions over time. The clock is passed in, and nothing here knows Scrapy."""
