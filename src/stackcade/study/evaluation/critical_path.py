"""Simulating a cascade's recorded tasks on separate machines, to find its critical path."""

import math
from collections import defaultdict

import pandas as pd


def compute_critical_path_seconds(work: pd.DataFrame, bandwidth: float = math.inf) -> float:
    """Return the makespan, in seconds, of one trial's `work` rows with one core per node.

    A task starts when its node is free and its dependencies have finished. It then receives its
    input at `bandwidth` bytes per second, and runs for its recorded CPU time.
    """
    end_times: dict[str, float] = {}
    node_free_times: dict[int, float] = defaultdict(float)
    for task in work.fillna({"after": ""}).sort_values("started").itertuples():
        dependency_end_times = [end_times[name] for name in task.after.split(";") if name]
        start = max([node_free_times[task.node], *dependency_end_times])
        end = start + task.bytes_in / bandwidth + task.cpu_seconds
        end_times[task.name] = node_free_times[task.node] = end
    return max(end_times.values())


def count_critical_path_kernel_evaluations(work: pd.DataFrame) -> float:
    """Return the kernel evaluations on a cascade's critical path, without warm starts.

    A fit evaluates each of its rows against each support vector, as LIBSVM does if its cache never
    misses. `work` holds one trial's task records. The feedback passes are counted by a lower bound,
    regardless of which rows the solver sent back: one scan of the rows that the root discarded,
    divided among the nodes, and one refit on the final support vectors only.
    """
    first_pass, feedback = work[work["round"] == 1], work[work["round"] > 1]
    counts = first_pass["n_rows"] * first_pass["n_support"]
    total = compute_critical_path_seconds(first_pass.assign(cpu_seconds=counts))
    if len(feedback):
        leaves = first_pass[first_pass["layer"] == 0]
        root_support_count = first_pass.loc[first_pass["layer"].idxmax(), "n_support"]
        total += (leaves["n_rows"].sum() - root_support_count) / len(leaves) * root_support_count
        refits = feedback[feedback["layer"] > 0].sort_values("round")
        total += refits["n_support"].iloc[-1] ** 2 if len(refits) else 0
    return total
