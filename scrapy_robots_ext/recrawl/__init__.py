"""`sitemap_history`: the sitemap is a hint, and the page is the evidence.

`history` joins a run to the crawl. `listings` follows the sitemaps, `requests` decides what is
asked for and how, `responses` notes what came, and `removals` asks about pages that have left.
The rules are in `records`, and the file is in `database`.
"""
