"""Importing this registers `converter::print`, which an exported program may hold."""

import converter.frameworks.torch  # noqa: F401
