"""Finding the C++ library from Python. .ci/consumers builds programs with what is found."""

import pytest

import lstd
from lstd.cli import main


def test_cmake_dir_prints_one_unwrapped_line(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    with pytest.raises(SystemExit) as stop:
        main(["--cmake-dir"])
    assert stop.value.code == 0
    assert capsys.readouterr().out == lstd.get_cmake_dir() + "\n"
