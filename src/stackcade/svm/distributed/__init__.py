"""The exact solver on rows that are sharded over a cluster's workers.

The client runs `solver.Solver` with the generic loop of `solver.decomposition`, and keeps the dual
state: a few numbers for each row. The workers keep the rows, and compute every kernel value.

| Module          | Runs on | Responsibility                                                     |
|-----------------|---------|--------------------------------------------------------------------|
| `training`      | Client  | Solves all the problems of a fit, and fetches the support vectors  |
| `kernel_matrix` | Client  | Turns each product, or set of subproblems, into a round of tasks   |
| `sharded_rows`  | Client  | Shards the rows, and does so again when workers leave or join      |
| `rounds`        | Client  | Records the cost of each round                                     |
| `partitioning`  | Both    | Assigns rows to shards, in compact cells if the kernel is local    |
| `executors`     | Both    | Runs tasks, on Dask or in this process, and cancels them           |
| `shard`         | Workers | The tasks, which use the CPU backend                               |

A working set's kernel block is computed by the worker that solves it, which needs only a triangle,
or the rows that change. Computing all of it on 8 or 16 workers is no faster at 256 columns, because
sending one float32 value at 10 Gbit/s takes as long as a few hundred flops.
"""
