"""Where NumPy's releases draw differently. `RandomState` keeps the older way of each."""

from __future__ import annotations

import numpy as np

_INSTALLED = np.lib.NumpyVersion(np.__version__)


def _since(release: str) -> bool:
    return bool(_INSTALLED >= f"{release}.dev0")


BETA_MINDS_EITHER_UNDERFLOW = _since("2.1.0")
ZIPF_AVOIDS_OVERFLOW = _since("2.1.0")
WALD_AVOIDS_CANCELLING = _since("2.3.4")
BINOMIAL_USES_LOG1P = _since("2.4.0")
BINOMIAL_HAS_STIRLINGS_SIGNS = _since("2.5.0")
POISSON_AVOIDS_CANCELLING = _since("2.6.0")


def legacy_multinomial_is_modern() -> bool:
    """Whether `RandomState.multinomial` uses the binomial of a `Generator`, as it did until 2.5.

    That one makes no draw for a probability of 0.
    """
    used, fresh = (np.random.RandomState(np.random.SFC64(0)) for _ in range(2))
    used.multinomial(1, [0.0, 1.0])
    return used.random() == fresh.random()
