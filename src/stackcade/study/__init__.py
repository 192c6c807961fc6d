"""The reproducibility study: running and evaluating trials, and testing the papers' claims."""
