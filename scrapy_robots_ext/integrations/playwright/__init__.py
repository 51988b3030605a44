"""Makes scrapy-playwright's browser obey. Playwright itself is never imported here."""
