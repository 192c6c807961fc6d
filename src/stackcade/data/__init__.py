"""Data sets: downloading, parsing, storage, variants and train/test splits."""
