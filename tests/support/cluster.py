"""Settings for scrapy-redis, and a look at what it keeps in Redis."""

PLAIN_QUEUE = {"SCHEDULER_QUEUE_CLASS": "scrapy_redis.queue.PriorityQueue"}


def worker_settings(url):
    return {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
        "REDIS_URL": url,
    }


def queued(server, key="recorder:requests"):
    return sum(server.zcard(lane) for lane in server.scan_iter(f"{key}:robots:lane:*"))
