"""Marks a crawl as failed, which from Scrapy 2.20 on makes its process exit with 1."""

from inspect import signature
from typing import Any

from scrapy.exceptions import CloseSpider

# Keyword arguments for `CloseSpider` and `close_spider_async`.
AS_ERROR: dict[str, Any] = {"error": True} if "error" in signature(CloseSpider).parameters else {}
