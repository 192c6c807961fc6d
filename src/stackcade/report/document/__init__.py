"""The document model, which is independent of the output format."""
