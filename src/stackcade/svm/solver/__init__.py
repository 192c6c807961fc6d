"""The exact solver of the SVM dual problem. It is independent of SIMD, data layout and Dask.

`problem` states the quadratic program, and `kkt` its optimality conditions. `interfaces` defines
what the solver needs: a `KernelMatrix`, which gives a `KernelOperator` for each precision mode, and
a `Backend`, which improves a dual state at one precision. `solver.Solver.solve` then runs:

    for each precision mode, from the lowest to the highest:             (precision)
        gradient = linear − Kβ                                           (backend)
        until the KKT gap is within tol:                                 (backend)
            select a working set: the worst violators, and free variables of the last one
            compute the kernel block K[working set, working set]
            solve that subproblem by second-order SMO
            gradient −= K[:, changed] · Δβ
        verify the gradient by an error bound, or else on a sample       (verification)
        if its error is slightly too large: solve to a smaller gap, which absorbs the error
        if its error is within the limit: stop

The gradient is that of the dual objective, whose variables β and linear term `problem` defines.
`iteration_count` counts the SMO steps, of which one pass of this loop makes many.

There are two backends. `decomposition` is the loop above, in plain Python, over any operator, and
serves callable kernels and Dask collections. `stackcade.svm.backends.cpu` serves built-in and
precomputed kernels in memory. It has the same loop fused and compiled, and two more solvers for
tiny and low-dimensional problems.

To add:

- A kernel: follow the docstring of `stackcade.svm.kernels`.
- A device or storage: implement `KernelMatrix` and `BlockKernelOperator`, as
  `stackcade.svm.backends.callable_kernel` does, and select it in `svm.training.build_backend`.
  To solve the subproblems there too, implement `SubproblemSolver`, as `svm.distributed` does.
  Predictions (`SVMModel`) select the CPU backend themselves.
- A kind of SVM: subclass `Formulation` in `stackcade.svm.formulations`.
"""
