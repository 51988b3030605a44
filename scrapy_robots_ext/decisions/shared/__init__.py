"""Turns, pauses and files that jobs share through a store."""
