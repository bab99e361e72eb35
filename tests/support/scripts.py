"""Runs a script as a user would, in a process of its own and under limits."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap


def output_of(source, folder, *arguments, timeout=120):
    """It fails if the script does, or hangs. Either way the script's children end with it."""
    path = folder / "script.py"
    path.write_text(textwrap.dedent(source))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, path, *arguments], **pipes, start_new_session=True
    ) as run:
        try:
            output, errors = run.communicate(timeout=timeout)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
    assert run.returncode == 0, errors
    return output
