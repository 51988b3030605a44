"""Writes audit logs with chosen times, as jobs would have."""

import hashlib
import json
import random

# Tuesday 3 March 2026, at midnight UTC.
TUESDAY = 1_772_496_000
NOON = TUESDAY + 12 * 3600
SHOP = "https://shop.example"
AGENT = "MyBot/1.0 (+https://bot.example)"


class Job:
    """Times are seconds after noon. Unless told otherwise, each request claims to be lawful."""

    def __init__(self, run="a", at=-100, spider="pages", token="MyBot", **settings):
        self.run, self.records, self.hashes = run, [], {}
        self.add(
            "start", at, spider=spider, job=None, token=token, complete=True, settings=settings
        )

    def add(self, event, at, **members):
        time = round(NOON + at, 6)
        self.records.append({"v": 1, "run": self.run, "event": event, "time": time, **members})
        return self

    def robots(self, *lines, origin=SHOP, at=-50, **members):
        text = "\n".join(["User-agent: *", *lines, ""])
        sha256 = self.hashes[origin] = hashlib.sha256(text.encode(errors="replace")).hexdigest()
        usual = {"via": "site", "status": 200, "outcome": "file", "sha256": sha256, "text": text}
        return self.add("robots", at, origin=origin, **usual | members)

    def fetch(self, at=-51, origin=SHOP):
        return self.add(
            "robots_request", at, url=f"{origin}/robots.txt", user_agent=AGENT, token="MyBot"
        )

    def sent(self, at, path="/page", origin=SHOP, took=None, status=200, **members):
        usual = {
            "user_agent": AGENT,
            "basis": "no rule",
            "rule": None,
            "line": None,
            "sha256": self.hashes.get(origin),
            "delay": 0.0,
            "gap": None,
            "wait": 0.0,
        }
        self.add("sent", at, url=origin + path, **usual | members)
        if took is not None:
            sent = self.records[-1]["time"]
            self.add("answer", at + took, url=origin + path, sent=sent, status=status)
        return self

    def every(self, seconds, count, at=0, **members):
        for number in range(count):
            self.sent(at + number * seconds, f"/p{number}", **members)
        return self

    def lines(self, ends=True):
        records = sorted(self.records, key=lambda record: record["time"])
        end = {"v": 1, "run": self.run, "event": "end", "time": records[-1]["time"] + 1}
        records += [end | {"reason": "finished"}] * ends
        return [json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in records]

    def write(self, folder, ends=True):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.run}.jsonl"
        path.write_bytes(b"".join(self.lines(ends)))
        return path


def a_bad_tuesday():
    """Two jobs overlap on a shop, which pushes back and then changes its rules."""
    rules = ["Disallow: /cart", "Disallow: /search", "Allow: /search/help", "Crawl-delay: 5"]
    chance = random.Random(1)
    first = Job("first", -10_900).fetch(-10_851).robots(*rules, at=-10_850)
    at = -10_800
    while at < 5400:
        first.sent(at, f"/products/{chance.randrange(9000)}", took=0.3)
        at += 5.3 + chance.random() * (3 if at < -5000 else 0.4)
    second = Job("second", -1900).fetch(-1851).robots(*rules, at=-1850)
    for number in range(430):
        second.sent(-1800 + number * 5.4, f"/reviews/{number}", took=0.3)
    second.sent(530, "/reviews/431", took=0.1, status=429)
    second.add("limit", 531, url=SHOP, rate=0.1, source="learnt")
    first.sent(5410, took=0.1, status=503)
    first.add("pause", 5410.2, url=SHOP, seconds=1200, cause="retry_after")
    first.fetch(6649).robots(*rules[:3], "Disallow: /reviews", "Crawl-delay: 10", at=6650)
    first.every(10.5, 380, at=6700, took=0.3)
    for rule, count in (("Disallow: /cart", 212), ("Disallow: /search", 37)):
        for at in range(count):
            first.add("refused", at, url=f"{SHOP}{rule[10:]}/{at}", reason="rule", rule=rule)
    news = Job("news", spider="news_spider").robots("Crawl-delay: 1", origin="https://news.example")
    return first, second, news.every(1.2, 200, origin="https://news.example")
