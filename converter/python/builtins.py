"""The builtins that `torch.export` replaces while it traces. The runtime may load just then."""

import math
from typing import Any

MIN: Any = min
MAX: Any = max
POW: Any = math.pow
