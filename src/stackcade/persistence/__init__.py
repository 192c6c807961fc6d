"""Support for `study.saved_model`: skops archive schemas, and migration of older files."""
