"""The block solver: block-coordinate ascent for the RBF kernel on many low-dimensional rows.

Its equality constraints are relaxed with an augmented Lagrangian. One iteration is a *sweep*:

    1. measure the KKT violations, and stop or shrink the active set       block_solver
    2. partition the violating variables into spatial blocks               augmented_lagrangian
    3. for each batch of blocks that are far apart:                        worker
           solve each block by SMO, concurrently, at the current multipliers
           gradient −= K[active set, changed] · Δβ, without negligible terms
           update the multipliers, and backtrack if the blocks together overshot
    4. update the multipliers, the penalty parameter and the batch size    augmented_lagrangian

At the end `block_solver` restores the equality constraints. `ordering` sorts rows by k-d trees and
random projection trees. `pruned_rbf` omits the kernel terms that the bounding boxes of `leaves`
prove negligible, and `truncated_operator` is its Python interface, which prediction uses too.
"""
