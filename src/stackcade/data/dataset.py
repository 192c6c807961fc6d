"""The `Dataset` container and its .npz file format."""

import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from stackcade.utils.atomic_write import use_atomic_path

if TYPE_CHECKING:
    import pandas as pd

    from stackcade.tables.schema import Schema

ScalingMethod = Literal["none", "unit", "symmetric", "standard"]


@dataclass(frozen=True)
class DatasetProvenance:
    """The source of a data set or, in `missing`, why it is unavailable and how to supply it.

    `digest` is the SHA-256 of the parsed values, `verified` names the known digest that matched,
    and `offered` lists the sources and mirror files that were available.
    """

    name: str
    source: str = ""
    digest: str = ""
    verified: str = ""
    credit: str = ""
    missing: str = ""
    offered: str = ""

    @classmethod
    def from_file(cls, path: str | Path) -> DatasetProvenance:
        """Read the provenance from a data set's file, without loading its arrays."""
        with np.load(path) as archive:
            return cls(**json.loads(str(archive["origin"])))


@dataclass(frozen=True)
class SplitConfig:
    """How a data set is split into a training set and a test set.

    The last `official_test_rows` rows are the test set. If that is 0, each seed holds out the
    fraction `test_share`. If `chronological`, the data set's `groups` are time ranks, and all test
    rows are later than all training rows.
    """

    official_test_rows: int = 0
    test_share: float = 0.5
    max_test_rows: int | None = None
    stratify: bool = False
    scaling: ScalingMethod = "none"
    chronological: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """Unscaled features `X` and targets `y`. No split separates rows with equal `groups`.

    A user's table has a `schema`, and `X` holds the values parsed with it. `task` is a key of
    `study.evaluation.task_types.TASKS`. A missing data set has no rows.
    """

    origin: DatasetProvenance
    X: np.ndarray | pd.DataFrame = field(default_factory=lambda: np.empty((0, 0)))
    y: np.ndarray = field(default_factory=lambda: np.empty(0))
    plan: SplitConfig = SplitConfig()
    groups: np.ndarray | None = None
    schema: Schema | None = None
    task: str = "classification"

    def write(self, path: str | Path) -> None:
        """Atomically write an .npz file that can be loaded without pickle."""
        arrays: dict[str, Any] = {
            "origin": json.dumps(asdict(self.origin)),
            "plan": json.dumps(asdict(self.plan)),
            "y": self.y,
        }
        # Store class indices: a string array would pad every label to the longest.
        if self.y.dtype == object:
            class_indices: dict[str, int] = {}
            arrays["y"] = np.array(
                [class_indices.setdefault(str(label), len(class_indices)) for label in self.y]
            )
            arrays["classes"] = json.dumps(list(class_indices))
        if self.schema is not None:
            arrays["schema"] = json.dumps(asdict(self.schema))
            arrays["task"] = self.task
        if isinstance(self.X, np.ndarray):
            arrays["X"] = self.X
        else:
            arrays["parquet"] = np.frombuffer(self.X.to_parquet(index=False), np.uint8)
        if self.groups is not None:
            arrays["groups"] = _convert_objects_to_strings(self.groups)
        with use_atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def read(cls, path: str | Path) -> Dataset:
        """Load a file that `write` created."""
        with np.load(path) as archive:
            if "X" in archive:
                X = archive["X"]
            else:
                import pandas as pd  # Slow to import, and only users' tables need it.

                X = pd.read_parquet(io.BytesIO(archive["parquet"].tobytes()))
            split_config = SplitConfig(**json.loads(str(archive["plan"])))
            y, schema = archive["y"], None
            if "classes" in archive:
                y = np.array(json.loads(str(archive["classes"])), dtype=object)[y]
            if "schema" in archive:
                from stackcade.tables.schema import Schema

                schema = Schema.from_dict(json.loads(str(archive["schema"])))
            task = str(archive.get("task", cls.task))
            return cls(
                DatasetProvenance.from_file(path),
                X,
                y,
                split_config,
                archive.get("groups"),
                schema,
                task,
            )


def _convert_objects_to_strings(labels: np.ndarray) -> np.ndarray:
    return labels.astype(str) if labels.dtype == object else labels
