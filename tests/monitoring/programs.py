"""Outside programs. A test skips without its own, unless TIERWISE_TEST_ALL=1."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_REQUIRED = os.environ.get("TIERWISE_TEST_ALL") == "1"  # read now, since each test starts without such variables


def program(name):
    if path := shutil.which(name):
        return path
    return (pytest.fail if _REQUIRED else pytest.skip)(f"{name} is not on PATH")


def run(name, *arguments, status=0, **options):
    done = subprocess.run([program(name), *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr
