"""What users have saved with a release still opens, and new files name only what is public."""

import pickle
import pickletools
import sys
from pathlib import Path

import pytest

from converter import convert, function


class Halver:
    def __call__(self, x):
        while x > 1:
            x = x / 2
        return x


def test_a_pickle_of_the_first_release(monkeypatch):
    """It holds `convert(Halver(), checks=False)`, then `size` and `double` by name."""
    jax = pytest.importorskip("jax")
    for name, value in {"Halver": Halver, "size": convert(lambda x: x), "double": 2}.items():
        monkeypatch.setattr(sys.modules["__main__"], name, value, raising=False)
    halver = pickle.loads(Path(__file__).with_name("release_1_objects.pickle").read_bytes())[0]
    assert jax.jit(halver)(3.0) == halver(3.0) == 0.75


@pytest.mark.parametrize("wrap", [convert, function])
def test_a_new_pickle_names_only_what_is_public(wrap):
    pickled = pickle.dumps(wrap(Halver()))
    names = {value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str)}
    assert {name for name in names if name.startswith("converter")} == {"converter"}
    assert pickle.loads(pickled)(3.0) == 0.75
