"""Formats: bytes in, values out. No Scrapy, no Twisted, no I/O, no clock."""
