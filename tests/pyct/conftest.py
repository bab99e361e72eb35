import importlib.util

import pytest


@pytest.fixture
def import_text(tmp_path):
    """Writes text or bytes to a file and imports it, with the given loader class if any."""

    def import_text(text, loader=None):
        path = tmp_path / "sample.py"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        spec = importlib.util.spec_from_file_location(
            "sample", path, loader=loader and loader("sample", str(path))
        )
        module = importlib.util.module_from_spec(spec)
        # Not `exec_module`, whose cached bytecode would hide an edit within the same second.
        exec(spec.loader.source_to_code(path.read_bytes(), str(path)), vars(module))
        return module

    return import_text
