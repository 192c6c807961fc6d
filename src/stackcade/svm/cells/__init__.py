"""Local SVMs: the input space is partitioned into Voronoi cells, with one model per cell."""
