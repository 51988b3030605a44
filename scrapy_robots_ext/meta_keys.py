"""Every private meta key of ours. Queues store them with the request, so names and values stay.

State that lasts for one pass through the downloader is not here, but in `RequestState`.
"""

from scrapy import Request

# What kind of request it is

# A fetch of robots.txt or tdmrep.json: its `Attempt`.
FETCH_KEY = "_robots_fetch"
# A request to find or read a sitemap, or to check a page that has left the sitemaps.
SITEMAP_KEY = "_robots_sitemap"
# A page that is asked for again, to see whether its site works.
CONTROL_KEY = "_robots_control"
# A seed, or its redirect or retry: the hostname, without `www.`, of the site that listed it.
SEED_KEY = "_robots_seed"

# Who asks, and for what

# The product token, which stays the same through retries and redirects.
TOKEN_KEY = "_robots_token"
# A `Home` as a plain tuple, on a request whose URL a site chose.
HOME_KEY = "_robots_home"
# A `Rewrite` as a plain tuple, once a downloader middleware has changed the URL.
REWRITE_KEY = "_robots_rewrite"
# The user's own `dont_obey_robotstxt`, as scrapy-splash sets that key on all that it rewrites.
EXEMPT_KEY = "_robots_exempt"

# For the spider middleware

# The response's URL, once it has been judged.
FINAL_URL_KEY = "_robots_landed"
# What tdmrep.json says of the page.
RESERVED_KEY = "_robots_reserved"
# Why the page's own directives rule out its links, and why its items.
RULED_OUT_KEY = "_robots_ruled_out"

# On a request that goes back to the queue

# Says that `dont_filter` is our doing.
PAST_FILTER_KEY = "_robots_past_filter"
# It entered the downloader before our hooks were in place.
STARTED_OVER_KEY = "_robots_started_over"
# Why it is sent, if not as a new page: the value of a `Role`.
ROLE_KEY = "_robots_role"
# Its `PageFailures` as a plain tuple, after the difference between the wall clock and theirs.
FAILURES_KEY = "_robots_failures"
# On a redirect: what the chain began with, in case it ends in a failure.
BEFORE_REDIRECT_KEY = "_robots_before_redirect"
# The URLs of its chain of redirects that did so, which the duplicate filter has seen.
FAILED_REDIRECTS_KEY = "_robots_failed_redirects"
# Says that `dont_cache` is our doing, only to keep the HTTP cache from answering.
REFRESH_CACHE_KEY = "_robots_refresh_cache"
# The Unix time until which the site has put the request off.
NOT_BEFORE_KEY = "_robots_not_before"
# The request's own `dont_retry` and `dont_cache`, while we have set those.
RETRY_META_KEY = "_robots_before_shield"

# Of the mixin

# On a start request and its redirects: the URL of the origin that it began at.
START_KEY = "_robots_start"
# Its route before the downloader added to it, for another worker or run that sees it redirect.
START_ROUTE_KEY = "_robots_start_route"
# Says that `allow_offsite` is our doing, for a site whose twin `allowed_domains` lacks.
TWIN_KEY = "_robots_twin"
# The key of a request that is not the spider's own. Its links and its redirect inherit it.
PAGE_KEY = "_robots_page"
# Until a request has a key: the names of the meta keys and headers that the spider itself set.
SET_BY_SPIDER_KEY = "_robots_set_by_spider"
# From then on: the meta keys that spider middlewares added.
ADDED_KEY = "_robots_added"
# What the meta and headers were before the downloader added to them, for the sake of a redirect.
CHOICES_KEY = "_robots_choices"

# Of the history

# A `HistoryMeta` as a plain tuple.
HISTORY_KEY = "_robots_history"
# Says that the request's validators are ours.
CONDITIONAL_KEY = "_robots_conditional"


def is_own_fetch(request: Request) -> bool:
    return FETCH_KEY in request.meta


def is_page(request: Request) -> bool:
    meta = request.meta
    return FETCH_KEY not in meta and SITEMAP_KEY not in meta and CONTROL_KEY not in meta


def is_seed(request: Request) -> bool:
    return SEED_KEY in request.meta
