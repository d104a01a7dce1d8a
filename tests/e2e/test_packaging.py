"""Installed with no extras and away from the checkout, the gateway runs. Needs a package index."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.real.services import require

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
UV = (sys.executable, "-m", "uv", "--no-config")
PACKAGES = ("gateway", "providers")


def run(*command, cwd):
    # Either kind of variable could lead a command back to the checkout.
    env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH" and not k.startswith("GIT_")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that uncommitted work is tested and builds leave no litter."""
    copy = tmp_path_factory.mktemp("packaging") / "source"
    litter = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "*.egg-info", "build")
    return shutil.copytree(ROOT, copy, ignore=litter)


@pytest.fixture(scope="module")
def wheel(source):
    """Built from the source distribution, which must therefore be complete too."""
    dist = source.with_name("dist")
    run(*UV, "build", "--python", sys.executable, "--out-dir", dist, cwd=source)
    (built,) = dist.glob("*.whl")
    return built


@pytest.fixture
def git_url(source):
    git = (require("git"), "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run(*git, "init", cwd=source)
    run(*git, "add", ".", cwd=source)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Snapshot", cwd=source)
    return f"git+{source.as_uri()}"


def test_wheel_holds_both_packages_the_licence_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {Path(name) for name in archive.namelist()}

    modules = {path.relative_to(ROOT) for top in PACKAGES for path in (ROOT / top).rglob("*.py")}
    metadata = {path for path in files if path.parts[0].endswith(".dist-info")}
    assert modules - files == set()
    assert {path.parts[0] for path in files - metadata} == set(PACKAGES)
    assert "LICENSE" in {path.name for path in metadata}


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_fresh_install_runs(origin, request, tmp_path):
    venv = tmp_path / "venv"
    run(*UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run(*UV, "pip", "install", "--python", venv, request.getfixturevalue(origin), cwd=tmp_path)
    python, program = venv / "bin/python", venv / "bin/llm-gateway"

    location = run(python, "-c", "import gateway; print(gateway.__file__)", cwd=tmp_path)
    assert Path(location.strip()).is_relative_to(venv)
    query = f"from importlib.metadata import version; print(version({PROJECT['name']!r}))"
    version = run(python, "-c", query, cwd=tmp_path).strip()
    assert version in run(program, "--version", cwd=tmp_path)
    assert "ProviderFailedOver" in run(program, "demo", cwd=tmp_path)
