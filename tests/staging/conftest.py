import pytest
from frameworks_for_function import Jax, TensorFlow, Torch


@pytest.fixture(params=[Jax, Torch, TensorFlow], ids=["jax", "torch", "tensorflow"])
def framework(request):
    """A name for `function(framework=...)`."""
    with request.param().quickly():
        yield request.param.__name__.lower()
