"""Runs the code of an earlier release, taken from the repository's history."""

import io
import subprocess
import tarfile

import pytest

from .programs import ROOT

# It wrote version 1 of every stored format.
FIRST_RELEASE = "04bc9b5"


def released_package(folder, commit=FIRST_RELEASE):
    """Return a folder for PYTHONPATH that holds that release. Skips without the history."""
    command = ["git", "-C", ROOT, "archive", commit, "scrapy_robots_ext"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip("the repository's history is not here")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder
