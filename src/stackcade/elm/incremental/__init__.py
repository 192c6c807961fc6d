"""Incremental training (`partial_fit`) of R-ELM and FDSN, with drift detection."""
