"""Hyperparameter search for C, γ and ε: a pattern search with racing, on growing samples."""
