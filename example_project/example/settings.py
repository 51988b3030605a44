BOT_NAME = "example"
SPIDER_MODULES = ["example.spiders"]

# Sites address their rules to the first word. Put your own name and contact here.
USER_AGENT = "ExampleBot/1.0"

ADDONS = {"scrapy_robots_ext.Addon": 100}
