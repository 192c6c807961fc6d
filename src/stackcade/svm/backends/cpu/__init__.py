"""The fused, compiled backend, for rows in memory and built-in or precomputed kernels.

`backend` chooses among three solvers, which all run `smo` on their subproblems:

| Solver           | For                                                                         |
|------------------|-----------------------------------------------------------------------------|
| `dense_batch`    | Problems whose entire kernel matrix is cheap, many in one call              |
| `decomposition/` | Any problem: working sets, shrinking and a kernel cache                     |
| `spatial/`       | The RBF kernel on many low-dimensional rows: block-coordinate ascent        |

Kernel values come from `kernel_matrix`, whose `kernel_operator`s hold the rows as
`feature_transform` converts them, and evaluate them with `microkernel` on operands from `packing`.
"""
