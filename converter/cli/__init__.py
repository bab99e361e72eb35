"""The `converter` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from converter.cli import check, show

__all__ = ["main"]

# As a shell reports a command that SIGINT or SIGPIPE has ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="converter", description="Inspect the conversion of files, without importing them."
    )
    commands = parser.add_subparsers(required=True, metavar="{show,check}")
    show.add_to(commands)
    check.add_to(commands)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Python reads source as UTF-8, whatever the locale.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
