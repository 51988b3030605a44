"""20,000 hosts that mix every fault, pace and limit, stopped and resumed once."""

import tempfile

from tests.support import stress
from tests.support.server import Web

from .measure import OURS, crawl, header, row, target


def run(options, hosts=20_000):
    with Web() as web, tempfile.TemporaryDirectory() as folder:
        cases, proxy = stress.build(web, hosts)
        settings = OURS | stress.SETTINGS | {"JOBDIR": f"{folder}/job", "LOG_LEVEL": "CRITICAL"}
        job = {"spider": "seeded", "follow": True, "urls": [f"{each.site.url}/" for each in cases]}
        job["proxy"] = proxy
        first = crawl(settings | {"CLOSESPIDER_PAGECOUNT": hosts * 2}, cache=folder, **job)
        for case in cases:
            case.repair()
        second = crawl(settings, cache=folder, **job)
    header("Run", "Callbacks", "Errbacks", "Time", "Memory at each quarter")
    for name, result in (("Until stopped", first), ("Resumed", second)):
        memory = result["memory"]
        sizes = ", ".join(f"{memory[len(memory) * part // 4 - 1]:.0f}" for part in (1, 2, 3, 4))
        counts = (f"{len(result[key]):,}" for key in ("pages", "failed"))
        row(name, *counts, f"{result['took']:.0f} s", f"{sizes} MB")
    found = stress.faults(cases, *(first[key] + second[key] for key in ("pages", "failed")))
    header(*(name.capitalize() for name in found), "Target")
    row(*found.values(), target("none", not any(found.values())))
