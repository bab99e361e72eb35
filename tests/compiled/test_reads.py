"""However a function reads state, it sees a change, and is not traced again without one."""

import pytest
from ways_to_read import WAYS

from converter import function


@pytest.mark.parametrize("way", WAYS)
def test_no_way_to_read_goes_stale(on_jax, way, monkeypatch, tmp_path):
    read, change = WAYS[way](monkeypatch, tmp_path)
    compiled, x = function(lambda x: x * read()), on_jax.array(2)
    assert (compiled(x), compiled(x), compiled.trace_count) == (2, 2, 1)
    change()
    assert compiled(x) == 10
