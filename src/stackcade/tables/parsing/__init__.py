"""Parse raw cells as numbers, dates, durations and categories."""
