"""An unsupported framework leaves ordinary values alone, and staging says what to install."""

import importlib.util
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from converter.backends import unsupported

SCRIPT = """
import sys, converter
{setup}
{damage}

def magnitude(x):
    return x if x > 0 else -x

def layered(x):
    return layer(x) if x > 0 else x

magnitude, layered = converter.convert(magnitude), converter.convert(layered)
assert magnitude(-3) == magnitude(array(-3.0)) == 3
try:
    {trace}
except Exception as error:
    print(type(error).__name__, error)
"""
JAX = "import jax; array = jax.numpy.asarray"
TORCH = "import torch; array = torch.tensor"
TENSORFLOW = "import tensorflow as tf; array = tf.constant"
KERAS = f"import os; os.environ['KERAS_BACKEND'] = 'jax'; import keras; {JAX}"
EAGER = "jax.grad(magnitude)(-2.0), converter.function(magnitude)(array(-3.0))"
JIT = f"assert ({EAGER}) == (-1, 3); jax.jit(magnitude)(1.0)"
MODULE = "type('Model', (torch.nn.Module,), {'forward': lambda _, x: magnitude(x)})()"
EXPORT = f"torch.export.export({MODULE}, (array(1.0),))"
COMPILE = "torch.compile(magnitude, backend='eager', fullgraph=True)(array(1.0))"
GRAPH = "tf.function(magnitude, autograph=False)(array(1.0))"
LAYER = "layer = keras.layers.ReLU(); assert layered(array(2.0)) == 2; jax.jit(layered)(1.0)"
NO_NAME = "import torch.export._trace, torch.utils._device as d; del d.DeviceContext"
NO_DYNAMO_NAME = "import torch._dynamo.guards as g; del g.make_dupe_guard"
NUMPY_1 = "import numpy; numpy.__version__ = '1.26.4'; sys.modules['numpy.lib.array_utils'] = None"
CASES = {
    "old jax": ("jax", JAX, "jax.__version__ = '0.5.3'", JIT),
    "changed jax": ("jax", JAX, "del jax._src.pjit.reshard", JIT),
    "old numpy": ("jax", JAX, NUMPY_1, JIT),
    "changed torch": ("torch", TORCH, NO_NAME, EXPORT),
    "old torch.compile": ("torch", TORCH, "torch.__version__ = '2.9.0'", COMPILE),
    "changed dynamo": ("torch", TORCH, NO_DYNAMO_NAME, COMPILE),
    "changed tensorflow": ("tensorflow", TENSORFLOW, "del tf.__internal__.SymbolicTensor", GRAPH),
    "changed keras": ("keras", KERAS, "del keras.src.backend.common.masking.set_keras_mask", LAYER),
}


@pytest.mark.parametrize(("package", "setup", "damage", "trace"), CASES.values(), ids=CASES)
def test_an_unsupported_version(package, setup, damage, trace, tmp_path):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    script = tmp_path / "script.py"
    script.write_text(SCRIPT.format(setup=setup, damage=damage, trace=trace))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    wanted = f"pip install '{package}>={unsupported.FRAMEWORKS[package].oldest},"
    assert wanted in done.stdout, done.stdout + done.stderr
    if trace != COMPILE:  # It wraps whatever is raised while it traces.
        assert done.stdout.startswith(f"StagingError {script}, line")


@pytest.mark.parametrize("package", ["jax", "torch", "tensorflow"])
def test_the_extras_declare_the_same_floors(package):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    floors = f"{package}>={unsupported.FRAMEWORKS[package].oldest}"
    extra = project["optional-dependencies"][package]
    assert floors in extra and f"numpy>={unsupported.OLDEST_NUMPY}" in extra
