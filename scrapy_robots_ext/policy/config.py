"""The settings, read and validated once."""

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from ..formats.dates import read_duration
from ..formats.text import printable
from ..formats.urls import normal_host
from ..formats.usage import TDM_USES, USES

_STORE_SCHEMES = ("memory://", "sqlite:///", "redis://", "rediss://", "unix://")


class SettingError(ValueError):
    """A setting has a value that the crawl cannot start with."""


def read_flag(value: Any) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[str(value).strip().lower()]


def _seconds(value: Any) -> float:
    seconds = read_duration(str(value))
    seconds = float(str(value)) if seconds is None else seconds
    if not 0 <= seconds < math.inf:
        raise ValueError
    return seconds


def read_period_seconds(value: Any) -> float:
    if not (seconds := _seconds(value)):
        raise ValueError
    return seconds


def _text(value: Any) -> str:
    return os.fsdecode(value)


def _purpose(value: Any) -> str:
    return USES[USES.index(_text(value).strip().lower())]


def show_address(address: str) -> str:
    """Return the address without its password, however badly that is escaped."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        scheme, rest = "", address
    return scheme + separator + rest.partition("password=")[0].rpartition("@")[2].partition("?")[0]


def _store(value: Any) -> str:
    address = _text(value).strip()
    if not address.startswith(_STORE_SCHEMES):
        raise ValueError
    return address


def _hostname(value: Any) -> str:
    host = normal_host(_text(value).strip())
    # A URL or `host:port` would never match, and the setting would silently do nothing.
    if not host or "/" in host or host.count(":") == 1:
        raise ValueError
    return host


def _overrides(value: Any) -> dict[str, str]:
    pairs = dict(json.loads(value) if isinstance(value, str) else value)
    return {_hostname(host): _text(text) for host, text in pairs.items()}


def _groups(value: Any) -> dict[str, list[str]]:
    pairs = dict(json.loads(value) if isinstance(value, str) else value)
    return {
        _text(name): [*map(_hostname, hosts.split(",") if isinstance(hosts, str) else hosts)]
        for name, hosts in pairs.items()
    }


_Reader = tuple[Callable[[Any], Any], str]
_FLAG = read_flag, "True or False"
_WAIT = _seconds, "seconds (0 or more), or a duration such as 5m"
_PERIOD = read_period_seconds, "seconds (more than 0), or a duration such as 5m"


def _setting(name: str, reader: _Reader) -> dict[str, Any]:
    return {"name": name, "reader": reader}


@dataclass(frozen=True)
class Config:
    """Every setting of the add-on, each with its name and the function that reads it."""

    obey: bool = field(default=True, metadata=_setting("ROBOTSTXT_OBEY", _FLAG))
    user_agent: str | None = field(
        default=None, metadata=_setting("ROBOTSTXT_USER_AGENT", (_text, "a product token"))
    )
    timeout: float = field(default=30.0, metadata=_setting("ROBOTS_TIMEOUT", _PERIOD))
    unreachable_wait: float = field(
        default=60.0, metadata=_setting("ROBOTS_UNREACHABLE_WAIT", _WAIT)
    )
    cache_ttl: float = field(default=86400.0, metadata=_setting("ROBOTS_CACHE_TTL", _PERIOD))
    max_delay: float = field(default=300.0, metadata=_setting("ROBOTS_MAX_DELAY", _WAIT))
    max_wait: float = field(default=3600.0, metadata=_setting("ROBOTS_MAX_WAIT", _WAIT))
    deny_on_403: bool = field(default=False, metadata=_setting("ROBOTS_DENY_ON_403", _FLAG))
    overrides: Mapping[str, str] = field(
        default_factory=dict,
        metadata=_setting(
            "ROBOTS_OVERRIDES", (_overrides, "a dict from bare hostname to robots.txt text")
        ),
    )
    report_only: bool = field(default=False, metadata=_setting("ROBOTS_REPORT_ONLY", _FLAG))
    pace: bool | None = field(default=None, metadata=_setting("ROBOTS_PACE", _FLAG))
    learn_limits: bool = field(default=True, metadata=_setting("ROBOTS_LEARN_LIMITS", _FLAG))
    pace_groups: Mapping[str, list[str]] = field(
        default_factory=dict,
        metadata=_setting(
            "ROBOTS_PACE_GROUPS", (_groups, "a dict from a name to a list of hostname patterns")
        ),
    )
    check_subrequests: bool = field(
        default=True, metadata=_setting("ROBOTS_CHECK_SUBREQUESTS", _FLAG)
    )
    nofollow: bool | None = field(default=None, metadata=_setting("ROBOTS_NOFOLLOW", _FLAG))
    rel_nofollow: bool = field(default=False, metadata=_setting("ROBOTS_REL_NOFOLLOW", _FLAG))
    drop_noindex: bool = field(default=False, metadata=_setting("ROBOTS_DROP_NOINDEX", _FLAG))
    purpose: str | None = field(
        default=None, metadata=_setting("ROBOTS_PURPOSE", (_purpose, f"one of {', '.join(USES)}"))
    )
    audit_log: str | None = field(
        default=None, metadata=_setting("ROBOTS_AUDIT_LOG", (_text, "a file path"))
    )
    store: str | None = field(
        default=None,
        metadata=_setting("ROBOTS_STORE", (_store, "memory://, sqlite:///path or redis://host")),
    )

    @classmethod
    def read(cls, get: Callable[[str], Any]) -> Self:
        """Build from a look-up by setting name. None or an empty string means the default."""
        values = {}
        for each in fields(cls):
            name, (read, accepted) = each.metadata["name"], each.metadata["reader"]
            value = get(name)
            if value is None or value == "":
                continue
            try:
                values[each.name] = read(value)
            except (KeyError, TypeError, ValueError):
                shown = show_address(str(value)) if each.name == "store" else repr(value)
                raise SettingError(
                    f"{name} must be {accepted}, not {printable(shown)[:200]}"
                ) from None
        return cls(**values)

    @cached_property
    def enforces(self) -> bool:
        return self.obey and not self.report_only

    @cached_property
    def judges(self) -> bool:
        return self.obey or self.report_only

    @cached_property
    def paces(self) -> bool:
        return (self.obey if self.pace is None else self.pace) and not self.report_only

    @cached_property
    def reads_robots_txt(self) -> bool:
        return self.judges or self.paces

    @cached_property
    def reads_tdmrep(self) -> bool:
        return self.judges and self.purpose in TDM_USES

    def as_settings(self) -> dict[str, Any]:
        """Return the values by setting name, without passwords."""
        values = {each.metadata["name"]: getattr(self, each.name) for each in fields(self)}
        return values | {"ROBOTS_STORE": self.store and show_address(self.store)}
