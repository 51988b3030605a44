"""Makes scrapy-playwright's browser obey. Playwright is not imported here until it is running.

On Scrapy's event loop:

    downloads    wraps the download of a request with `meta["playwright"]`
    tab          gives each navigation of that request's page a turn
    subrequests  judges what the page loads
    calls        decides when a 429 for one of its `fetch` calls is the page's own
    deadlocks    keeps a page from waiting for a request that waits for it

On Playwright's, which is another thread's on Windows, and calls the above through `bridge`:

    pages        hooks into each page, context and browser
    chromium     stops each request until it is judged, through the sessions of `devtools`
    timeouts     keeps our waits out of Playwright's time-outs

`popups` has a class on each side.
"""
