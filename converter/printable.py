"""Keeps users' text from acting on a terminal, or from ending one of our lines."""


def printable(text: str) -> str:
    """`text` on one line, with control characters written as Python writes them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
