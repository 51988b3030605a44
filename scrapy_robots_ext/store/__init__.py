"""Turns, pauses and files that jobs share through a store.

On the event loop, `leases`, `starts` and `news` hand errands to the `link`. It takes all that
are due to the `board`, which applies their rules in one visit to the store, on another thread.
"""
