"""2,000 hosts that mix every fault and pace, stopped and resumed once."""

import tempfile

from tests.support import stress
from tests.support.server import Web

from .measure import OURS, crawl, header, row, target


def run(options):
    with Web() as web, tempfile.TemporaryDirectory() as folder:
        cases = stress.build(web, 2000)
        settings = OURS | stress.SETTINGS | {"JOBDIR": f"{folder}/job", "LOG_LEVEL": "CRITICAL"}
        job = {"spider": "seeded", "follow": True, "urls": [f"{each.site.url}/" for each in cases]}
        first = crawl(settings | {"CLOSESPIDER_PAGECOUNT": 7000}, cache=folder, **job)
        for case in cases:
            case.mend()
        second = crawl(settings, cache=folder, **job)
    header("Run", "Callbacks", "Errbacks", "Time", "Memory at each quarter")
    for name, result in (("Until stopped", first), ("Resumed", second)):
        memory = result["memory"]
        sizes = ", ".join(f"{memory[len(memory) * part // 4 - 1]:.0f}" for part in (1, 2, 3, 4))
        counts = (f"{len(result[key]):,}" for key in ("pages", "failed"))
        row(name, *counts, f"{result['took']:.0f} s", f"{sizes} MB")
    ended = [url for result in (first, second) for url in result["pages"] + result["failed"]]
    found = stress.faults(cases, ended)
    header(*(name.capitalize() for name in found), "Target")
    row(*found.values(), target("none", not any(found.values())))
