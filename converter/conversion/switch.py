"""The one switch that turns conversion off, for debugging."""

import os

VARIABLE = "CONVERTER_DISABLE"


def is_enabled() -> bool:
    return os.environ.get(VARIABLE, "") in ("", "0")
