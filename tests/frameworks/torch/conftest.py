import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(params=["exported", "compiled"])
def tracer(request):
    import torch_tracers

    return getattr(torch_tracers, request.param)
