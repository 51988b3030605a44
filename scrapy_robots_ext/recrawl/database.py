"""One run's reading and writing of a history.

A run reads the file as it was when the run began, and keeps what it learns in temporary tables.
`save` writes all of that at once. So a run that is killed leaves no trace, and runs that
overlap neither wait for each other nor see half of each other's work.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from json.encoder import encode_basestring_ascii as _quote
from typing import NamedTuple

from .records import DATE_SEPARATOR, Evidence, PageRecord

# In place of a sitemap's number, for a story in a news sitemap.
NEWS = 0
# A listed URL, its dates, and one of its records: None when it has none.
ListedUrl = tuple[str, str, PageRecord | None]
# A URL, and the request for it as JSON.
StoredLink = tuple[str, str]
# The same with the request's signature, which is empty for one that is never skipped.
FoundLink = tuple[str, str, str]

_ROWS_AT_ONCE = 2000
_CACHE_KIB = 20_000
_RECORD = ", ".join(f"pages.{name}" for name in PageRecord._fields)
_HANDLED = ", ".join(PageRecord._fields[3:])
_EVIDENCE = ", ".join(Evidence._fields)
_TEMPORARY = (
    # `scope` is a number of this run's own.
    "listed (url PRIMARY KEY, lastmod, scope, sitemap) WITHOUT ROWID",
    "run_scopes (number INTEGER PRIMARY KEY, name)",
    "run_sitemaps (id INTEGER PRIMARY KEY, url)",
    "due (url PRIMARY KEY) WITHOUT ROWID",
    "asked (url, signature, is_seed, link_json, lastmod, PRIMARY KEY (url, signature))",
    f"fetched (url, signature, {_EVIDENCE}, PRIMARY KEY (url, signature))",
    "spoilt (url, signature, PRIMARY KEY (url, signature)) WITHOUT ROWID",
    f"new_records (url, signature, {_HANDLED})",
    "found_link_sets (id PRIMARY KEY, links)",
    "new_link_sets (id PRIMARY KEY, links)",
    "replayed (id PRIMARY KEY) WITHOUT ROWID",
    "to_replay (site, url, link_json, UNIQUE (site, url, link_json))",
    "missing (scope, sitemap, checked_at, url, PRIMARY KEY (scope, sitemap, checked_at, url))",
    "checked (scope, url, is_removed, PRIMARY KEY (scope, url)) WITHOUT ROWID",
)
_LIST = f"""
INSERT INTO listed SELECT key, value, :scope, :sitemap FROM json_each(:pages) WHERE true
ON CONFLICT DO UPDATE SET sitemap = iif(sitemap = {NEWS}, excluded.sitemap, sitemap),
  lastmod = iif(instr(:sep || lastmod || :sep, :sep || excluded.lastmod || :sep),
    lastmod, lastmod || :sep || excluded.lastmod)
"""
_LOOK_UP = f"""
SELECT listed.url, listed.lastmod, {_RECORD}
FROM json_each(:urls) CROSS JOIN listed ON listed.url = value
LEFT JOIN pages ON spider = :spider AND pages.url = listed.url
"""
_ASK = """
INSERT INTO asked VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET is_seed = is_seed OR excluded.is_seed, link_json = coalesce(link_json, excluded.link_json),
  lastmod = coalesce(lastmod, excluded.lastmod)
"""
_NEXT_LISTINGS = """
SELECT max(url) FROM (
  SELECT url FROM listings WHERE scope = :id AND url > :after ORDER BY url LIMIT :count)
"""
_FIND_MISSING = """
INSERT OR IGNORE INTO missing SELECT :id, sitemap, coalesce(checked_at, 0), url FROM listings
WHERE scope = :id AND url > :after AND url <= :last AND url NOT IN (SELECT url FROM listed)
"""
_COUNT_BY_SITEMAP = """
SELECT sitemap, count(*) FROM listings WHERE scope = :id AND url > :after AND url <= :last
GROUP BY sitemap
"""
_MISSING_BY_SITEMAP = """
SELECT sitemap, (SELECT url FROM sitemaps WHERE id = sitemap), count(*) FROM missing
WHERE scope = ? GROUP BY sitemap ORDER BY min(checked_at)
"""
_WITH_RECORD = """
LEFT JOIN pages ON spider = :spider AND (pages.url, pages.signature) = (f.url, f.signature)
"""
# A page whose body was not known counts as having had one of its own.
_NEWLY_SHARED = f"""
SELECT body FROM (
  SELECT f.body, min(f.url) AS url, count(DISTINCT f.url) AS urls, count(pages.body) AS known,
    count(DISTINCT coalesce(pages.old_body, pages.body, f.url)) AS earlier_bodies
  FROM fetched AS f {_WITH_RECORD} WHERE f.body IS NOT NULL AND f.body IS NOT pages.body
  GROUP BY f.body) AS new
WHERE (urls > 1 AND earlier_bodies > 1) OR (known AND EXISTS (
  SELECT 1 FROM pages INDEXED BY bodies WHERE body = new.body AND spider = :spider
    AND url != new.url))
"""
_FETCHED = f"""
SELECT f.url, f.signature, listed.lastmod, f.url IN (SELECT url FROM due),
  {", ".join(f"f.{name}" for name in Evidence._fields)}, {_RECORD}
FROM fetched AS f LEFT JOIN listed ON listed.url = f.url {_WITH_RECORD}
WHERE NOT EXISTS (SELECT 1 FROM spoilt WHERE (url, signature) = (f.url, f.signature))
  -- A queued request may have its validators from a history that has been deleted since.
  AND NOT (f.is_not_modified AND pages.handled_at IS NULL)
ORDER BY f.url
"""
_SAVE = (
    "INSERT OR IGNORE INTO scopes SELECT NULL, :spider, name FROM run_scopes",
    "INSERT OR IGNORE INTO sitemaps SELECT * FROM run_sitemaps",
    f"""INSERT INTO listings (scope, url, sitemap)
        SELECT id, url, sitemap FROM listed CROSS JOIN run_scopes ON number = scope
          CROSS JOIN scopes ON spider = :spider AND scopes.name = run_scopes.name
        WHERE true ON CONFLICT DO UPDATE SET sitemap = excluded.sitemap
        WHERE sitemap IS NULL OR excluded.sitemap NOT IN (sitemap, {NEWS})""",
    "UPDATE listings SET checked_at = :now WHERE (scope, url) IN (SELECT scope, url FROM checked)",
    # A page's seed may have changed, as with the spider's rules.
    """UPDATE pages SET is_seed = 0
       WHERE spider = :spider AND url IN (SELECT url FROM asked WHERE is_seed)""",
    """INSERT INTO pages (spider, url, signature, is_seed, link_json, linked_at, seeded_lastmod)
       SELECT :spider, url, signature, is_seed, link_json, iif(link_json IS NULL, NULL, :now),
         lastmod FROM asked
       WHERE true ON CONFLICT DO UPDATE SET is_seed = is_seed OR excluded.is_seed,
         link_json = coalesce(excluded.link_json, link_json),
         linked_at = coalesce(excluded.linked_at, linked_at),
         seeded_lastmod = coalesce(excluded.seeded_lastmod, seeded_lastmod)""",
    f"""INSERT INTO pages (spider, is_seed, url, signature, {_HANDLED})
        SELECT :spider, 0, * FROM new_records WHERE true ON CONFLICT DO UPDATE
        SET ({_HANDLED}) = ({", ".join(f"excluded.{name}" for name in PageRecord._fields[3:])})""",
    "INSERT OR IGNORE INTO link_sets SELECT * FROM new_link_sets",
    # A request that holds data may be different in every run.
    """DELETE FROM pages WHERE spider = :spider AND url IN (SELECT url FROM new_records)
       AND NOT is_seed AND link_json IS NULL AND handled_at < :now
       AND (url, signature) NOT IN (SELECT url, signature FROM new_records)""",
    # What a worker noted of a page that turned out to be in no sitemap.
    """DELETE FROM pages WHERE spider = :spider AND NOT is_seed AND link_json IS NULL
       AND lastmod = '' AND handled_at < :forgotten""",
)
_FORGET_REMOVED = (
    "DELETE FROM listings WHERE (scope, url) IN (SELECT scope, url FROM checked WHERE is_removed)",
    """DELETE FROM pages WHERE spider = :spider
       AND url IN (SELECT url FROM checked WHERE is_removed)""",
)
_IS_OLD_LINK = "spider = :spider AND NOT is_seed AND coalesce(linked_at, handled_at, 0)"
# Every page of the site has been parsed since, so a link that still stood would have been met.
_FORGET_OLD_LINKS = f"""
DELETE FROM pages WHERE url IN (SELECT url FROM listings WHERE scope = :id) AND {_IS_OLD_LINK} < (
  SELECT min(:forgotten, min(parsed_at)) FROM listings CROSS JOIN pages USING (url)
  WHERE scope = :id AND spider = :spider AND is_seed)
"""
_DROP_UNUSED = (
    "DELETE FROM link_sets WHERE id NOT IN (SELECT links FROM pages WHERE links IS NOT NULL)",
    "DELETE FROM sitemaps WHERE id NOT IN (SELECT sitemap FROM listings WHERE sitemap)",
)


class FetchedPage(NamedTuple):
    """A response that has been handled, beside what was known of its page."""

    url: str
    # None when this run has read no sitemap that lists it.
    listed_lastmod: str | None
    was_due: bool
    evidence: Evidence
    record: PageRecord


class MissingPages(NamedTuple):
    """The pages of one sitemap that no sitemap lists any more."""

    # None, like its URL, where version 1 noted the pages.
    sitemap: int | None
    sitemap_url: str | None
    size: int


def sitemap_number(url: str) -> int:
    return int.from_bytes(blake2b(url.encode(errors="replace"), digest_size=5).digest()) + 1


class HistoryDatabase:
    """Only `save` can wait for another run. A scope is a site with its `sitemap_urls`."""

    def __init__(self, db: sqlite3.Connection, spider: str) -> None:
        self._db = db
        self._spider = spider
        db.execute("PRAGMA temp_store = FILE")
        db.execute("PRAGMA temp.journal_mode = OFF")
        # Sitemaps seldom list URLs in the order of an index.
        db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        db.execute(f"PRAGMA temp.cache_size = -{_CACHE_KIB}")
        for table in _TEMPORARY:
            db.execute(f"CREATE TEMP TABLE {table}")
        db.execute("BEGIN")
        scopes = db.execute("SELECT name, id FROM scopes WHERE spider = ?", (spider,))
        self._scope_ids: dict[str, int] = dict(scopes)
        self._run_scopes: dict[str, int] = {}

    # What the sitemaps list

    def list_pages(self, scope: str, sitemap: str | None, pages: Iterable[tuple[str, str]]) -> None:
        """Note URLs, each with its date or an empty string. `sitemap` is None for news stories."""
        if scope not in self._run_scopes:
            self._run_scopes[scope] = number = len(self._run_scopes)
            self._db.execute("INSERT INTO run_scopes VALUES (?, ?)", (number, scope))
        sitemap_id = sitemap_number(sitemap) if sitemap else NEWS
        self._db.execute("INSERT OR IGNORE INTO run_sitemaps VALUES (?, ?)", (sitemap_id, sitemap))
        # An object with its keys repeated, as a page may be listed twice with different dates.
        members = ",".join(f"{_quote(url)}:{_quote(lastmod)}" for url, lastmod in pages)
        values = {"scope": self._run_scopes[scope], "sitemap": sitemap_id, "sep": DATE_SEPARATOR}
        self._db.execute(_LIST, values | {"pages": f"{{{members}}}"})

    def look_up(self, urls: list[str]) -> list[ListedUrl]:
        """Return each record of those URLs that are listed."""
        rows = self._db.execute(_LOOK_UP, {"urls": json.dumps(urls), "spider": self._spider})
        return [(row[0], row[1], PageRecord._make(row[2:]) if row[2] else None) for row in rows]

    def records_of(self, url: str) -> list[PageRecord]:
        """Return a page's records, whether it is listed or not."""
        query = f"SELECT {_RECORD} FROM pages WHERE spider = ? AND url = ?"
        return list(map(PageRecord._make, self._db.execute(query, (self._spider, url))))

    def is_body_shared(self, url: str, record: PageRecord) -> bool:
        query = """SELECT 1 FROM pages INDEXED BY bodies
            WHERE body = ? AND spider = ? AND coalesce(final_url, url) != ? LIMIT 1"""
        values = record.body, self._spider, record.final_url or url
        return bool(self._db.execute(query, values).fetchall())

    # What is asked for, and what comes

    def note_due(self, urls: list[str]) -> None:
        query = "INSERT OR IGNORE INTO due SELECT value FROM json_each(?)"
        self._db.execute(query, (json.dumps(urls),))

    def note_not_due(self, url: str) -> None:
        self._db.execute("DELETE FROM due WHERE url = ?", (url,))

    def count_due(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM due").fetchone()[0])

    def note_seed(self, url: str, signature: str, lastmod: str | None) -> None:
        self._db.execute(_ASK, (url, signature, True, None, lastmod))

    def note_link(self, url: str, signature: str, link_json: str) -> None:
        self._db.execute(_ASK, (url, signature, False, link_json, None))

    def note_fetched(self, url: str, signature: str, evidence: Evidence) -> None:
        row = url, signature, *evidence
        self._db.execute(f"REPLACE INTO fetched VALUES ({_places(row)})", row)

    def note_spoilt(self, url: str, signature: str) -> None:
        """Keep a response from counting as handled, whether it has been noted so yet or not."""
        self._db.execute("INSERT OR IGNORE INTO spoilt VALUES (?, ?)", (url, signature))

    # Links that no sitemap lists. Most pages of a site have the same ones, which are its menus.

    def add_found_links(self, links: set[FoundLink]) -> str | None:
        """Keep links until all sitemaps have been read, and return a name for them."""
        return self._add_set("found_link_sets", links)

    def found_links(self) -> Iterator[tuple[str, set[FoundLink]]]:
        for name, links in self._db.execute("SELECT id, links FROM found_link_sets"):
            yield name, set(map(tuple, json.loads(links)))

    def add_links(self, links: set[StoredLink]) -> str | None:
        return self._add_set("new_link_sets", links)

    def _add_set(self, table: str, links: set[FoundLink] | set[StoredLink]) -> str | None:
        if not links:
            return None
        text = json.dumps(sorted(links))
        name = blake2b(text.encode(), digest_size=12).hexdigest()
        self._db.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", (name, text))
        return name

    def links_once(self, name: str) -> list[StoredLink]:
        """Return a set of links, or none when this run has had it."""
        if not self._db.execute("INSERT OR IGNORE INTO replayed VALUES (?)", (name,)).rowcount:
            return []
        rows = self._db.execute("SELECT links FROM link_sets WHERE id = ?", (name,))
        return [(url, link_json) for (links,) in rows for url, link_json in json.loads(links)]

    def add_to_replay(self, site: str, links: Iterable[StoredLink]) -> None:
        query = "INSERT OR IGNORE INTO to_replay VALUES (?, ?, ?)"
        self._db.executemany(query, ((site, *link) for link in links))

    def take_to_replay(self, site: str, count: int) -> list[StoredLink]:
        query = """DELETE FROM to_replay WHERE rowid IN (
            SELECT rowid FROM to_replay WHERE site = ? LIMIT ?) RETURNING url, link_json"""
        return self._db.execute(query, (site, count)).fetchall()

    # Pages that have left the sitemaps

    def find_missing(self, scope: str) -> Iterator[None]:
        """Look, in short steps, for the URLs that the scope listed before and does not now."""
        for bounds in self._steps(scope):
            self._db.execute(_FIND_MISSING, bounds)
            yield

    def count_listed_before(self, scope: str) -> Iterator[dict[int | None, int]]:
        """Yield, in short steps, how many pages each sitemap had."""
        for bounds in self._steps(scope):
            yield dict(self._db.execute(_COUNT_BY_SITEMAP, bounds))

    def _steps(self, scope: str) -> Iterator[dict[str, object]]:
        values = {"id": self._scope_ids.get(scope), "count": _ROWS_AT_ONCE, "after": ""}
        while last := self._db.execute(_NEXT_LISTINGS, values).fetchone()[0]:
            yield {**values, "last": last}
            values["after"] = last

    def missing(self, scope: str) -> list[MissingPages]:
        """Those that have waited longest for a check come first, as in `missing_urls`."""
        rows = self._db.execute(_MISSING_BY_SITEMAP, (self._scope_ids.get(scope),))
        return list(map(MissingPages._make, rows))

    def missing_urls(self, scope: str, sitemap: int | None, limit: int) -> list[str]:
        query = """SELECT url FROM missing WHERE scope = ? AND sitemap IS ?
            ORDER BY checked_at, url LIMIT ?"""
        rows = self._db.execute(query, (self._scope_ids[scope], sitemap, limit))
        return [url for (url,) in rows]

    def bodies_new_to_pages(self, bodies: list[int]) -> set[int]:
        """Return those of the bodies to which a known page has changed in this run."""
        query = f"""SELECT f.body FROM fetched AS f {_WITH_RECORD}
            WHERE f.body IN (SELECT value FROM json_each(:bodies)) AND pages.body != f.body"""
        rows = self._db.execute(query, {"spider": self._spider, "bodies": json.dumps(bodies)})
        return {body for (body,) in rows}

    def note_checked(self, scope: str, url: str, *, is_removed: bool) -> None:
        row = self._scope_ids[scope], url, is_removed
        self._db.execute("REPLACE INTO checked VALUES (?, ?, ?)", row)

    # The end of the run

    def newly_shared_bodies(self) -> set[int]:
        """Return the bodies that pages which used to differ now have in common."""
        rows = self._db.execute(_NEWLY_SHARED, {"spider": self._spider})
        # Nothing is new in a first run.
        return {body for (body,) in rows if self._scope_ids}

    def fetched_pages(self) -> Iterator[FetchedPage]:
        """In the order of their URLs."""
        size = len(Evidence._fields)
        for url, signature, lastmod, was_due, *rest in self._db.execute(
            _FETCHED, {"spider": self._spider}
        ):
            record = PageRecord._make(rest[size:]) if rest[size] else PageRecord(signature)
            yield FetchedPage(url, lastmod, was_due, Evidence._make(rest[:size]), record)

    def note_record(self, url: str, record: PageRecord) -> None:
        row = url, record.signature, *record[3:]
        self._db.execute(f"INSERT INTO new_records VALUES ({_places(row)})", row)

    def save(self, now: float, forgotten: float, *, are_removals_delivered: bool) -> None:
        """Write what the run has learnt. Links last met before `forgotten` may be dropped."""
        db, values = self._db, {"spider": self._spider, "now": now, "forgotten": forgotten}
        db.execute("COMMIT")
        with db:
            db.execute("BEGIN IMMEDIATE")
            for statement in _SAVE + (_FORGET_REMOVED if are_removals_delivered else ()):
                db.execute(statement, values)
            has_old_links = f"SELECT 1 FROM pages WHERE {_IS_OLD_LINK} < :forgotten LIMIT 1"
            if db.execute(has_old_links, values).fetchall():
                # Only this run's sites: another may be crawled with another `sitemap_max_age`.
                for scope in self._run_scopes:
                    db.execute(_FORGET_OLD_LINKS, values | {"id": self._scope_ids.get(scope)})
            for statement in _DROP_UNUSED:
                db.execute(statement)

    def close(self) -> None:
        self._db.close()


def _places(row: tuple[object, ...]) -> str:
    return ", ".join("?" * len(row))
