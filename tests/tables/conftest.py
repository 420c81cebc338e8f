import json

import pytest

from lstd.cli import main


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lstd_command(capsys):
    """Runs the command, and returns what it printed: parsed if JSON, or the error if `fails`."""

    def run(*arguments, fails=False):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert status == (1 if fails else 0), err
        if fails:
            assert not out
            return err
        return json.loads(out) if "--json" in arguments else out

    return run
