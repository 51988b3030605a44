"""Tells the user what the crawl decided: in the stats, the log and signals."""

import logging

# The one logger of the package, by a name that the manual gives.
logger = logging.getLogger("scrapy_robots_ext")
