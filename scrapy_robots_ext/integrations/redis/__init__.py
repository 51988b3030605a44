"""scrapy-redis: a queue that many workers share, from which each takes only what is ready.

Read `queue` first. It chooses requests with `prefetch`, and its `client` runs the scripts of
`lanes` on a thread. Nothing here is imported in a project that does not use scrapy-redis.
"""
