"""Read a user's table, and store it as a data set."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from stackcade.comparison.dataset_loader import load_table
from stackcade.exceptions import InputError

name, entry = snakemake.wildcards.dataset, snakemake.params.entry
try:
    table = load_table(**{key: entry[key] for key in entry.keys() - {"rows", "columns"}})
except InputError as error:
    sys.exit(f"Error in data set {name}: {error}")
for note in (*table.warnings, *table.notes):
    print(f"Note on data set {name}: {note}", file=sys.stderr)
# The output is a copy of the user's table, which may be private.
os.umask(0o077)
Path(snakemake.output[0]).with_name(".gitignore").write_text("*\n")
replace(table.dataset, origin=replace(table.dataset.origin, name=name)).write(snakemake.output[0])
