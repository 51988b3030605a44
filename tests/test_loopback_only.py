"""No test can make a resolver look up a name."""

import subprocess
import sys
from socket import gaierror, getaddrinfo

import pytest

# It is too long for DNS, so no resolver would send it on even without the check.
NAME = ".".join(["x" * 63] * 4) + ".invalid"


@pytest.fixture
def expect_refusal(refused_names):
    yield
    names = set(refused_names.read_text().split())
    refused_names.write_text("")
    assert names == {NAME}


def test_in_another_process(expect_refusal):
    code = f"import socket; socket.getaddrinfo({NAME!r}, 80)"
    assert (
        b"loopback only" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr
    )


def test_through_a_function_that_was_imported_before_the_test(expect_refusal):
    with pytest.raises(gaierror, match="loopback only"):
        getaddrinfo(NAME, 80)
