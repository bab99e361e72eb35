"""Functions made from text, with source that the converter can find."""

import itertools
import linecache
import textwrap

_serial = itertools.count()


def define(source, name="f", /, **names):
    source = textwrap.dedent(source)
    filename = f"<generated {next(_serial)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec"), names)
    return names[name]
