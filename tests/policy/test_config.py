"""Settings are validated once, and may arrive as strings."""

import pytest

from scrapy_robots_ext.policy.config import Config, SettingError


def test_strings_are_read_as_their_values():
    config = Config.read(
        {
            "ROBOTS_TIMEOUT": "2.5",
            "ROBOTS_CACHE_TTL": "2h",
            "ROBOTS_NOFOLLOW": "false",
            "ROBOTS_OVERRIDES": '{"Bücher.Test": ""}',
            "ROBOTS_PURPOSE": "",
        }.get
    )
    expected = {"xn--bcher-kva.test": ""}
    assert config == Config(timeout=2.5, cache_ttl=7200, nofollow=False, overrides=expected)


@pytest.mark.parametrize(
    ("name", "value", "accepted"),
    [
        ("ROBOTS_TIMEOUT", 0, "more than 0"),
        ("ROBOTS_MAX_WAIT", "nan", "0 or more"),
        ("ROBOTS_MAX_DELAY", -1, "0 or more"),
        ("ROBOTS_MAX_DELAY", True, "seconds"),
        ("ROBOTS_NOFOLLOW", "maybe", "True or False"),
        ("ROBOTS_PURPOSE", "training", "ai-train"),
        ("ROBOTS_OVERRIDES", {"https://a.test/": ""}, "hostname"),
        ("ROBOTS_OVERRIDES", "a.test", "dict"),
        ("ROBOTS_AUDIT_LOG", True, "path"),
        ("ROBOTS_STORE", "postgres://u:secret@h/db", "redis://"),
    ],
)
def test_a_bad_value_names_the_setting_and_what_it_accepts(name, value, accepted):
    with pytest.raises(SettingError, match=f"{name} must be .*{accepted}") as error:
        Config.read({name: value}.get)
    assert "secret" not in str(error.value)
