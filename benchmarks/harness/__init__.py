"""What the suites share: the runner, the timer, the results table, data sets and estimators."""
