"""Fitting, timing and scoring one trial, and confidence intervals for the scores."""
