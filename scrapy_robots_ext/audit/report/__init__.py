"""Judges finished crawls again from their audit logs, for `scrapy robots report`.

`review.review_logs` is the way in. It has `reading` put the records of all files in order of
time, and `replay` go through them. That keeps what each run knew (`state`, `versions`), has
`judge` check each request, and sums up by site in `findings`. `page` makes HTML of those.
"""
