import os

import pytest


@pytest.fixture(autouse=True)
def scratch_home(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_ENDPOINT", "AWS_BEARER")):
            monkeypatch.delenv(name)
    (tmp_path / "project").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "project")
