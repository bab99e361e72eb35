import gc

import pytest
from slow_list import is_slow


@pytest.hookimpl(tryfirst=True)  # Before `-m` looks at the marks.
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item.nodeid):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="module")
def _older_objects_frozen():
    """Or each full collection would walk the frameworks and all that they have compiled."""
    gc.collect()
    gc.freeze()
