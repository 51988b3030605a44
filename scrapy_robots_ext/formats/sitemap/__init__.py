"""Sitemaps in every form that sites serve. `reader.py` is the way in.

`links.py` reads text files and HTML. `xml.py` reads the rest, in three steps: `repair.py` mends the
text, `layout.py` separates values from tags, and `extractors.py` makes entries of the values.
"""
