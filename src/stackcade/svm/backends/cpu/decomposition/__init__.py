"""The decomposition solver: working sets, shrinking and a kernel cache, in one compiled loop.

One outer iteration, on the current active set:

    1. select a working set, and measure the KKT gap                       working_set
    2. if the gap is within the active set's tolerance:                    state_machine
           reconstruct the gradient of the shrunk variables and return to the parent set, or finish
       if few variables may still violate: shrink the active set to them
    3. compute K[working set, working set], or copy it from the cache      worker (parallel)
    4. solve the working set's subproblem by SMO                           worker, ../smo
    5. gradient −= K[active set, changed] · Δβ, fused or from the cache    worker (parallel)

`state_machine` orders these steps, and describes each parallel one as a *job*. `cached_rows` has
those of its phases that use the cache, and `layout` the data that they share. `worker` runs the
jobs on a thread team. `active_sets` has the heuristics for working set size, caching and shrinking.
`driver` allocates the workspace and runs the team from Python, where `gram_precompute` may compute
all the cache's rows at once between two iterations.
"""
