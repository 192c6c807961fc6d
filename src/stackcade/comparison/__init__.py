"""Prepare a comparison of methods on a user's table: its data set, candidates and config."""
