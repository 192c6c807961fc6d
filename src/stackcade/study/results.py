"""Reading and writing of a results directory: trials, side tables, config and provenance."""

import base64
import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import yaml

from stackcade.utils.atomic_write import use_staging_directory

FORMAT_VERSION = 1
KEY_COLUMNS = ["experiment", "dataset", "size", "method", "seed"]

# Read as strings, so that values such as "007" or "NA" survive a CSV round trip.
_TEXT_COLUMNS = [
    "experiment",
    "dataset",
    "method",
    "test_digest",
    "correct",
    "tested",
    "actual",
    "predicted",
]


def pack_boolean_mask(mask: np.ndarray) -> str:
    """Encode `mask` as zlib-compressed bits in base64: at most about 1 character per 6 rows."""
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode()


def unpack(text: str, n_rows: int) -> np.ndarray:
    """Decode `text` from `pack_boolean_mask` into a boolean array of length `n_rows`."""
    packed = np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype=np.uint8)
    return np.unpackbits(packed, count=n_rows).astype(bool)


@dataclass(frozen=True)
class RunProvenance:
    """The code revision, library versions, data sets and times of a run."""

    commit: str
    versions: dict[str, str]
    digests: dict[str, str]
    """The digest of each data set that was used."""
    missing: dict[str, str]
    """For each unavailable data set, a message with the reason and how to supply it."""
    started: str
    ended: str
    job_seconds: float
    """The total wall time of all trial jobs, excluding pauses between workflow invocations."""


@dataclass(frozen=True)
class Results:
    """The results of one run. config/README.md documents the tables and their columns."""

    trials: pd.DataFrame
    side_tables: dict[str, pd.DataFrame]
    config: dict[str, Any]
    provenance: RunProvenance

    def get_table(self, name: str) -> pd.DataFrame:
        """Return the side table `name`, or an empty frame of `KEY_COLUMNS` if it is absent."""
        return self.side_tables.get(name, pd.DataFrame(columns=KEY_COLUMNS))

    @classmethod
    def read(cls, directory: str | Path) -> Self:
        """Load the results in `directory`. Raise ValueError if their format is unsupported."""
        directory = Path(directory)
        metadata = json.loads((directory / "provenance.json").read_text(encoding="utf-8"))
        if (version := metadata.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(
                f"{directory} contains results in format {version}, but this version of stackcade "
                f"reads only format {FORMAT_VERSION}."
            )
        return cls(
            _read_table(directory / "trials.csv"),
            {name: _read_table(directory / f"{name}.csv.gz") for name in metadata.pop("tables")},
            yaml.safe_load((directory / "config.yaml").read_text(encoding="utf-8")),
            RunProvenance(**metadata),
        )

    def write(self, directory: str | Path) -> None:
        """Write the results to a staging directory, then move the files into `directory`."""
        with use_staging_directory(directory) as staging_directory:
            self._write_files(staging_directory)

    def _write_files(self, directory: Path) -> None:
        self.trials.to_csv(directory / "trials.csv", index=False)
        for name, table in self.side_tables.items():
            # A fixed timestamp in the gzip header makes equal tables byte-identical.
            compression = {"method": "gzip", "mtime": 0}
            table.to_csv(directory / f"{name}.csv.gz", index=False, compression=compression)
        config = yaml.safe_dump(self.config, sort_keys=False, default_flow_style=None)
        (directory / "config.yaml").write_text(config, encoding="utf-8")
        metadata = {"format_version": FORMAT_VERSION, "tables": list(self.side_tables)}
        provenance = json.dumps(metadata | asdict(self.provenance), indent=2)
        (directory / "provenance.json").write_text(provenance + "\n", encoding="utf-8")


def _read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(
        path, dtype=dict.fromkeys(_TEXT_COLUMNS, str), keep_default_na=False, na_values=[""]
    )
