"""Maps a compiled function over a Dask array, on a local cluster of processes.

Each row of the array is one catchment's daily rain. A reservoir fills, spills and drains day by
day, which no array operation expresses. Each worker compiles the function once, and its threads
run it side by side. For many machines, give `Client` the address of their scheduler instead.

It needs `pip install "dask[array,distributed]"`.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from converter import function

CATCHMENTS, DAYS, CHUNK = 4000, 3650, 250
BRIM, DRAIN = 60.0, 0.05


def largest_spills(rain):
    largest = np.zeros(len(rain))
    for row in range(len(rain)):
        level = 0.0
        for today in rain[row]:
            level = level * (1 - DRAIN) + today
            if level > BRIM:
                largest[row] = max(largest[row], level - BRIM)
                level = BRIM
    return largest


def main():
    compiled = function(largest_spills, framework="jax")
    rain = da.random.default_rng(0).gamma(0.4, 6.0, (CATCHMENTS, DAYS), chunks=(CHUNK, DAYS))
    # With `meta`, Dask does not call the function on an empty array to learn its type.
    spills = rain.map_blocks(compiled, drop_axis=1, meta=np.empty(0))
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # It still serves its health.
    with LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster, Client(cluster):
        largest, sample = da.compute(spills, rain[:5])
    np.testing.assert_array_equal(largest[:5], largest_spills(sample))
    print(f"Of {len(largest)} catchments, the worst spilled {largest.max():.1f} mm in a day.")


if __name__ == "__main__":
    main()
