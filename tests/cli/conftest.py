import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from converter.cli import main


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if type(content) is bytes else textwrap.dedent(content).encode())
        return name

    return write


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def on_terminal():
    """Runs the command with these streams on a terminal. Returns what that and the pipe got."""
    pty = pytest.importorskip("pty")

    def run(*arguments, streams=("stdout", "stderr"), **variables):
        ours, theirs = pty.openpty()
        inherited = {k: v for k, v in os.environ.items() if not k.endswith("_COLOR")}
        process = subprocess.Popen(
            [sys.executable, "-m", "converter", *arguments],
            env={**inherited, "TERM": "xterm", **variables},
            **{"stdout": subprocess.PIPE, **dict.fromkeys(streams, theirs)},
        )
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    shown += chunk
            except OSError:  # How Linux says that the other end has closed.
                pass
        return shown.decode(), (process.communicate()[0] or b"").decode()

    return run
