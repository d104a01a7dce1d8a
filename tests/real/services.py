"""Finds the real services that some tests need."""

import os
import shutil
from pathlib import Path

import pytest


def require(need: str | Path, *, install: str = ".ci/run") -> Path:
    """Return the path of a program (a name on PATH) or a file (a Path), or skip the test.

    In CI the test fails instead: a skip there would hide a broken install step.
    """
    found = shutil.which(need) if isinstance(need, str) else need
    if found and Path(found).exists():
        return Path(found)
    reason = f"{need} is not installed; {install} installs it"
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
