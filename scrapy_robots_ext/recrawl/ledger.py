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

from .visits import DATE_SEPARATOR, PageRecord

# A URL, and the recipe of a request for it.
StoredLink = tuple[str, str]
# A URL, its dates as listed, and one of its visits: None when it has none.
ListedUrl = tuple[str, str, PageRecord | None]

_ROWS_AT_ONCE = 2000
_CACHE_KIB = 20_000
_TEMPORARY = (
    "listed (url PRIMARY KEY, lastmod) WITHOUT ROWID",
    "found (scope, url, PRIMARY KEY (scope, url)) WITHOUT ROWID",
    "gone (scope, url, PRIMARY KEY (scope, url)) WITHOUT ROWID",
    "asked (url, way, is_seed, recipe, PRIMARY KEY (url, way)) WITHOUT ROWID",
    "handled (url, way, lastmod, etag, modified, links, is_pinned, PRIMARY KEY (url, way))",
    "spoilt (url, way, PRIMARY KEY (url, way)) WITHOUT ROWID",
    "new_link_sets (id PRIMARY KEY, links)",
    "replayed (id PRIMARY KEY) WITHOUT ROWID",
    "to_ask (site, url, recipe, UNIQUE (site, url, recipe))",
)
_LIST = """
INSERT INTO listed SELECT key, value FROM json_each(?1) WHERE true
ON CONFLICT DO UPDATE SET lastmod = lastmod || ?2 || excluded.lastmod
WHERE NOT instr(?2 || lastmod || ?2, ?2 || excluded.lastmod || ?2)
"""
_LOOK_UP = """
SELECT listed.url, listed.lastmod, way, is_seed, recipe, handled_at, visits.lastmod, etag,
  modified, links, is_pinned
FROM json_each(:urls) CROSS JOIN listed ON listed.url = value
LEFT JOIN visits ON spider = :spider AND visits.url = listed.url
"""
_ASK = """
INSERT INTO asked VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
SET is_seed = is_seed OR excluded.is_seed, recipe = coalesce(recipe, excluded.recipe)
"""
_NEXT_LISTINGS = """
SELECT max(url) FROM (
  SELECT url FROM listings WHERE scope = :id AND url > :after ORDER BY url LIMIT :count)
"""
_FIND_GONE = """
INSERT INTO gone SELECT :scope, url FROM listings
WHERE scope = :id AND url > :after AND url <= :last AND url NOT IN (SELECT url FROM listed)
RETURNING url
"""
_SAVE = (
    "INSERT OR IGNORE INTO scopes SELECT DISTINCT NULL, :spider, scope FROM found",
    """INSERT OR IGNORE INTO listings SELECT id, url FROM scopes CROSS JOIN found ON scope = name
       WHERE spider = :spider""",
    """DELETE FROM listings WHERE (scope, url) IN (
         SELECT id, url FROM gone JOIN scopes ON scope = name AND spider = :spider)""",
    "DELETE FROM visits WHERE spider = :spider AND url IN (SELECT url FROM gone)",
    # A page's seed may have changed, as with the spider's rules.
    """UPDATE visits SET is_seed = 0
       WHERE spider = :spider AND url IN (SELECT url FROM asked WHERE is_seed)""",
    """INSERT INTO visits (spider, url, way, is_seed, recipe, linked_at)
       SELECT :spider, url, way, is_seed, recipe, iif(recipe IS NULL, NULL, :now) FROM asked
       WHERE true ON CONFLICT DO UPDATE SET is_seed = is_seed OR excluded.is_seed,
         recipe = coalesce(excluded.recipe, recipe),
         linked_at = coalesce(excluded.linked_at, linked_at)""",
    "DELETE FROM handled WHERE (url, way) IN (SELECT url, way FROM spoilt)",
    """INSERT INTO visits
       SELECT :spider, url, way, 0, NULL, NULL, :now, lastmod, etag, modified, links, is_pinned
       FROM handled WHERE true ON CONFLICT DO UPDATE
       SET (handled_at, lastmod, etag, modified, links, is_pinned) = (:now, excluded.lastmod,
         excluded.etag, excluded.modified, excluded.links, excluded.is_pinned)""",
    "INSERT OR IGNORE INTO link_sets SELECT id, links FROM new_link_sets",
    # A request that holds data may be different in every run.
    """DELETE FROM visits WHERE spider = :spider AND url IN (SELECT url FROM handled)
       AND NOT is_seed AND recipe IS NULL AND handled_at IS NOT :now""",
    # Every page has been fetched since, so a link that still stood would have been met.
    """DELETE FROM visits WHERE spider = :spider AND NOT is_seed
       AND coalesce(linked_at, handled_at, 0) < :forgotten""",
    "DELETE FROM link_sets WHERE id NOT IN (SELECT links FROM visits WHERE links IS NOT NULL)",
)


class HistoryDatabase:
    """Only `save` can wait for another run."""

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

    def list_pages(self, pages: Iterable[tuple[str, str]]) -> None:
        """Note URLs that a sitemap lists, each with its date or an empty string."""
        # An object with its keys repeated, as a page may be listed twice with different dates.
        members = ",".join(f"{_quote(url)}:{_quote(lastmod)}" for url, lastmod in pages)
        self._db.execute(_LIST, (f"{{{members}}}", DATE_SEPARATOR))

    def keep_in_scope(self, scope: str, urls: list[str]) -> None:
        """Note listed URLs as the ones to be called gone once this scope lacks them."""
        query = """INSERT OR IGNORE INTO found SELECT ?1, value FROM json_each(?2)
            WHERE NOT EXISTS (SELECT 1 FROM listings WHERE scope = ?3 AND url = value)"""
        self._db.execute(query, (scope, json.dumps(urls), self._scope_ids.get(scope)))

    def look_up(self, urls: list[str]) -> list[ListedUrl]:
        """Return each visit of those URLs that are listed."""
        rows = self._db.execute(_LOOK_UP, {"urls": json.dumps(urls), "spider": self._spider})
        return [(row[0], row[1], PageRecord._make(row[2:]) if row[2] else None) for row in rows]

    def note_asked(self, url: str, way: str, *, is_seed: bool, recipe: str | None) -> None:
        self._db.execute(_ASK, (url, way, is_seed, recipe))

    def note_handled(
        self,
        url: str,
        way: str,
        lastmod: str,
        validators: tuple[str | None, str | None],
        links: set[StoredLink],
        *,
        is_pinned: bool,
    ) -> None:
        # Most pages of a site have the same such links, which are its menus.
        text, name = json.dumps(sorted(links)), None
        if links:
            name = blake2b(text.encode(), digest_size=12).hexdigest()
            self._db.execute("INSERT OR IGNORE INTO new_link_sets VALUES (?, ?)", (name, text))
        row = url, way, lastmod, *validators, name, is_pinned
        self._db.execute("REPLACE INTO handled VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def note_spoilt(self, url: str, way: str) -> None:
        """Keep a visit from counting as handled, whether it has been noted so yet or not."""
        self._db.execute("INSERT OR IGNORE INTO spoilt VALUES (?, ?)", (url, way))

    def links_once(self, name: str) -> list[StoredLink]:
        """Return a set of links, or none when this run has had it."""
        if not self._db.execute("INSERT OR IGNORE INTO replayed VALUES (?)", (name,)).rowcount:
            return []
        row = self._db.execute("SELECT links FROM link_sets WHERE id = ?", (name,)).fetchone()
        return [(url, recipe) for url, recipe in json.loads(row[0])]

    def put_off(self, site: str, links: Iterable[StoredLink]) -> None:
        query = "INSERT OR IGNORE INTO to_ask VALUES (?, ?, ?)"
        self._db.executemany(query, ((site, *link) for link in links))

    def take_put_off(self, site: str, count: int) -> list[StoredLink]:
        query = """DELETE FROM to_ask WHERE rowid IN (
            SELECT rowid FROM to_ask WHERE site = ? LIMIT ?) RETURNING url, recipe"""
        return self._db.execute(query, (site, count)).fetchall()

    def forget_gone(self, scope: str) -> None:
        self._db.execute("DELETE FROM gone WHERE scope = ?", (scope,))

    def find_gone(self, scope: str) -> Iterator[list[str]]:
        """Yield, in short steps, the URLs that the scope listed before and does not now."""
        arguments = {"scope": scope, "id": self._scope_ids.get(scope), "count": _ROWS_AT_ONCE}
        after = ""
        while last := self._db.execute(_NEXT_LISTINGS, arguments | {"after": after}).fetchone()[0]:
            rows = self._db.execute(_FIND_GONE, arguments | {"after": after, "last": last})
            yield [url for (url,) in rows]
            after = last

    def save(self, now: float, forgotten: float) -> None:
        """Write what the run has learnt. Links last met before `forgotten` are dropped."""
        self._db.execute("COMMIT")
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for statement in _SAVE:
                self._db.execute(
                    statement, {"spider": self._spider, "now": now, "forgotten": forgotten}
                )

    def close(self) -> None:
        self._db.close()
