"""All that touches Scrapy's private parts, and all that differs between its versions."""
