"""`SitemapSeedMixin`, and the reading of sitemaps for it and for the command.

`seeder` decides which sites are seeded and when. A `walk` goes through one origin's sitemaps:
`discovery` finds them, `download` fetches each, and `reading` parses it. `seeds` then takes each
page from there to the scheduler, where `duplicates` compares it with the spider's own requests.
"""
