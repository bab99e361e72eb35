import pytest
from frameworks_for_function import Jax, TensorFlow, Torch


@pytest.fixture(params=[Jax, Torch, TensorFlow], ids=["jax", "torch", "tensorflow"])
def xp(request):
    framework = request.param()
    with framework.quickly():
        yield framework


@pytest.fixture
def on_jax():
    return Jax()


@pytest.fixture
def on_torch():
    framework = Torch()
    with framework.quickly():
        yield framework


@pytest.fixture
def on_tensorflow():
    return TensorFlow()
