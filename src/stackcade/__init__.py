"""Fast kernel SVMs and stacked extreme learning machines, as scikit-learn estimators."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # What `__getattr__` gives, for editors and type checkers.
    from stackcade.elm import *  # noqa: F403
    from stackcade.svm import *  # noqa: F403

from stackcade import optional_dependencies, public_names

__version__ = "0.3.0"
__all__ = list(public_names.ESTIMATOR_MODULES)


def __getattr__(name: str) -> Any:
    return public_names.import_public_name(name)


def __dir__() -> list[str]:
    """List only the names that can be imported, since `help` imports them all."""
    is_full = optional_dependencies.IS_FULL_DISTRIBUTION
    return [*globals(), *(public_names.MODULE_BY_NAME if is_full else __all__)]
