"""scrapy-redis. Only `settings` is imported in a project that does not use it."""
