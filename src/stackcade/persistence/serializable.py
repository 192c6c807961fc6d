"""Plain-data replacements for the parts of a model that skops cannot store, or not safely."""

import copyreg
import io
import pickle
from typing import Any

import scipy.stats
from scipy.stats.distributions import rv_frozen
from sklearn.compose import ColumnTransformer
from sklearn.utils.metadata_routing import MetadataRequest

# The class of a single method's request is not part of scikit-learn's documented interface.
_REQUEST_TYPES = MetadataRequest, type(MetadataRequest(owner="").fit)


class DistributionPlaceholder:
    """A stand-in for a frozen SciPy distribution, with the arguments of `restore_distribution`.

    skops stores it as a constructor call. The distribution's own state is not stored, because it
    includes source code that SciPy executes on loading.
    """

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), self.arguments


def restore_distribution(name: str, args: tuple, kwargs: dict[str, Any]) -> rv_frozen:
    """Return the frozen distribution `scipy.stats.<name>(*args, **kwargs)`.

    The arguments come from a model file, and are untrusted.
    """
    family = vars(scipy.stats).get(name)
    if not isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        raise ValueError(f"scipy.stats has no distribution with name={name!r}")
    return family(*args, **kwargs)


def copy_serializable(model: Any) -> Any:
    """Return a copy of `model` with plain-data replacements for what skops cannot safely store.

    The copy shares its arrays with `model`.
    """
    buffers: list[pickle.PickleBuffer] = []
    _ReplacingPickler(stream := io.BytesIO(), 5, buffer_callback=buffers.append).dump(model)
    return pickle.loads(stream.getbuffer(), buffers=buffers)


class _ReplacingPickler(pickle.Pickler):
    _selection_ids: frozenset[int] = frozenset()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _REQUEST_TYPES):
            # skops cannot store a reference cycle, and the owner appears only in error messages.
            owner = value.owner if isinstance(value.owner, str) else type(value.owner).__name__
            state = vars(value) | {"owner": owner}
            return copyreg.__newobj__, (type(value),), state  # type: ignore[attr-defined]
        if isinstance(value, rv_frozen):
            if type(value.dist) is type(vars(scipy.stats).get(value.dist.name)):
                return DistributionPlaceholder, (value.dist.name, value.args, value.kwds)
        elif isinstance(value, ColumnTransformer):
            self._selection_ids |= {id(selection) for *_, selection in value.transformers}
        elif id(value) in self._selection_ids and hasattr(value, "to_list"):  # A pandas Index.
            return list, (value.to_list(),)
        return NotImplemented
