"""Makes a Scrapy crawler do all that a site asks of robots."""

import lazy_loader

# The public names are listed in `__init__.pyi` and imported on first use: a script that only
# parses need not load Scrapy, and every `scrapy` command loads this package.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
