"""Gets the files in which an origin speaks to robots: robots.txt and tdmrep.json.

`fetcher` finds a file for a request that waits. To download one, `http` sends requests by that
request's `route`, `transfers` keeps each within its limits, and `responses` says what came.
"""
