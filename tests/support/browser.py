"""How tests and benchmarks start Debian's Chromium, so that it can reach loopback only."""

import shutil

CHROMIUM = shutil.which("chromium")
LOOPBACK_ONLY = (
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
)
LAUNCH_OPTIONS = {"executable_path": CHROMIUM, "args": [*LOOPBACK_ONLY, "--disable-gpu"]}
HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
PLAYWRIGHT = {
    "DOWNLOAD_HANDLERS": {"http": HANDLER},
    "PLAYWRIGHT_LAUNCH_OPTIONS": LAUNCH_OPTIONS,
}
