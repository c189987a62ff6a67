"""Sums a vector over all ranks.

sccl run --ranks 4 -- python all_reduce.py
"""

import numpy as np

import sccl

with sccl.init() as comm:
    ranks, total = comm.all_reduce(np.array([1, comm.rank]))
    if comm.rank == 0:
        print(f"{ranks} ranks, whose numbers add up to {total}")
