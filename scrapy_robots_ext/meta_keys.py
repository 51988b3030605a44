"""Our private meta keys, such as those that mark the requests which we make for ourselves."""

from scrapy import Request

# A fetch of robots.txt or tdmrep.json.
FETCH_KEY = "_robots_fetch"
# A request to find or read a sitemap.
SITEMAP_KEY = "_robots_sitemap"
# A seed, or its redirect or retry: the hostname, without `www.`, of the site that listed it.
SEED_KEY = "_robots_seed"
# Names a request through its retries, once its site has answered it with 429 or 503.
REFUSED_KEY = "_robots_refused"
# The Unix time until which the site has put the request off.
NOT_BEFORE_KEY = "_robots_not_before"
# What tdmrep.json says of a page.
RESERVED_KEY = "_robots_reserved"


def is_own_fetch(request: Request) -> bool:
    return FETCH_KEY in request.meta


def is_page(request: Request) -> bool:
    meta = request.meta
    return FETCH_KEY not in meta and SITEMAP_KEY not in meta


def is_seed(request: Request) -> bool:
    return SEED_KEY in request.meta
