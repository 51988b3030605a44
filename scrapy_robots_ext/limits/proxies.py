"""Which proxies a site serves, to tell a refused proxy from a site at its limit."""

_REMEMBERED = 16


class Proxies:
    def __init__(self) -> None:
        # Those whose latest answer was no refusal. None is the direct route.
        self._served: dict[str | None, None] = {}
        self._refusals_in_a_row = 0

    def served(self, proxy: str | None) -> None:
        self._refusals_in_a_row = 0
        self._served[proxy] = None
        if len(self._served) > _REMEMBERED:
            del self._served[next(iter(self._served))]

    def refuses_only(self, proxy: str | None) -> bool:
        """Count a refusal, and tell whether the site still serves some other proxy."""
        self._served.pop(proxy, None)
        self._refusals_in_a_row += 1
        if self._refusals_in_a_row > _REMEMBERED:
            # A proxy that is never used again must not vouch for the site for ever.
            self._served.clear()
        return bool(self._served)
