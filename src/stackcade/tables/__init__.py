"""Read, parse and encode tabular data.

`readers` load a file as raw cells. `schema_inference` derives a `Schema` from the training file,
once. `parsing` applies the schema to produce numbers, dates and categories, and `encoder` converts
those to a feature matrix.
"""
