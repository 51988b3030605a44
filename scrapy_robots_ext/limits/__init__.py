"""Failures, pauses and rate limits. docs/rate-limits.md explains the method.

`handler` reads each download's end, and puts failed requests back. `source` tells the pacer when
a site's next request may start. Both go to that site's `limit.Limit`, which with its parts does no
I/O and is passed the time:

    quotas     what the site's headers say remains
    failing    a site that has failed, and which failures count
    probing    is it the page or the site?
    pages      when a page is blamed
    learner    the rate and the concurrency that the failures have shown
"""
