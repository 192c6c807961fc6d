"""One reader for each file format. `dispatch.read_table` selects the reader."""
