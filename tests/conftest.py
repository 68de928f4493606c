import sys
from dataclasses import dataclass

import pytest
from support import ROOT, run_ok

from mxkit._cli.main import main
from mxkit._files.writing import locked


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in a fresh directory. Strings are split on spaces."""
    monkeypatch.chdir(tmp_path)

    def call(*parts, expect=None):
        words = [
            word
            for part in parts
            for word in (
                part.split()
                if isinstance(part, str)
                else part
                if isinstance(part, list)
                else [part]
            )
        ]
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        result = Result(status, *capsys.readouterr())
        assert "Traceback" not in result.err, result.err
        assert expect in (None, status), result.text
        return result

    return call


@pytest.fixture(scope="session")
def faulty():
    """Builds a kernel of the gallery, as a project outside the tree would."""
    folder = ROOT / "build/gallery"

    def build(fault, platform="user"):
        with locked(folder):
            source = folder / f"{fault}.cpp"
            if not source.exists():
                source.write_text(
                    f'#define FAULT {fault}\n#include "../../tests/gallery/faulty_kernel.cpp"\n'
                )
            make = [
                "make",
                "-s",
                "-f",
                "../../Makefile.common",
                f"PROGRAMS={fault}",
                f"PLATFORM={platform}",
            ]
            return folder / run_ok(make, cwd=folder).strip()

    return build


@pytest.fixture
def with_zvfh(monkeypatch):
    monkeypatch.setenv("MXKIT_MARCH", "rv64gcv_zvfh")
    monkeypatch.setenv("MXKIT_BUILD_DIR", "build/zvfh")


@pytest.fixture
def installed_path(tmp_path, monkeypatch):
    """Puts `mxkit` and `python` on PATH, as an installation would."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "mxkit").symlink_to(ROOT / "scripts/mxkit")
    (folder / "python").write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" "$@"\n')
    (folder / "python").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """Operators that a test declares are gone after it, so that no other test meets them."""
    monkeypatch.setattr("mxkit._gen.registry._declared", {})
    monkeypatch.setattr("mxkit._gen.registry._files", {})
