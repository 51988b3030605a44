"""Turns, pauses and robots.txt files that jobs share through a store.

A store (`backends`, `sqlite`, `redis`) only keeps rows and notes. What they mean is written once,
in `turns`, `starts`, `notes` and `shared_files`, as operations on a transaction. The `client` runs
all pending operations in one batch on a thread, so nothing else here blocks. `leases` is what the
pacer sees, and `sharing` builds all of it for a crawl.
"""
