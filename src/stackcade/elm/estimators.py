"""The seven public ELM estimators."""

from dataclasses import replace
from typing import Any

from stackcade.elm.docstrings import expand_docstring_entries
from stackcade.elm.mixins import (
    BaseELMClassifier,
    BaseELMRegressor,
    IncrementalELMClassifier,
    IncrementalELMRegressor,
    StagedPredictionMixin,
)
from stackcade.elm.networks import DSNNetwork, FDSNNetwork, NetworkShape, StackedELMNetwork
from stackcade.elm.target_encoding import TargetEncoding
from stackcade.inputs.validation import store_parameters


@expand_docstring_entries
class ELMRegressor(IncrementalELMRegressor):
    """Regularized extreme learning machine (R-ELM), for one response or several.

    It fits ridge regression on a random hidden layer. X may be an array, a numeric DataFrame, a
    sparse matrix or a Dask collection, and `partial_fit` learns from a stream.

    Parameters
    ----------
    @ *

    Attributes
    ----------
    @ C_ n_parameters_ n_features_in_ feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = ELMRegressor(random_state=0).fit(X[:1500], y[:1500])
    >>> model.score(X[1500:], y[1500:]) > 0.8
    True
    """

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        C: float | None = None,
        init: str = "data",
        activation: str = "sigmoid",
        forgetting_factor: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())


@expand_docstring_entries
class ELMClassifier(IncrementalELMClassifier):
    """Regularized extreme learning machine (R-ELM), with one 0/1 target for each class.

    It fits ridge regression on a random hidden layer. X may be an array, a numeric DataFrame, a
    sparse matrix or a Dask collection, and `partial_fit` learns from a stream.

    Parameters
    ----------
    @ *

    Attributes
    ----------
    @ classes_ C_ n_parameters_ n_features_in_ feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = ELMClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9, model.predict_proba(X).shape
    (True, (178, 3))
    """

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        C: float | None = None,
        init: str = "data",
        activation: str = "sigmoid",
        class_weight: dict | str | None = None,
        probability: bool = True,
        forgetting_factor: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())


@expand_docstring_entries
class FDSNRegressor(IncrementalELMRegressor, StagedPredictionMixin):
    """Fast deep stacked network (FDSN-ELM), for one response or several.

    Each module is a small ELM, whose output is added to the next one's pre-activation. X is
    projected only once, so the model stays small with many columns. X may be an array, a numeric
    DataFrame, a sparse matrix or a Dask collection, and `partial_fit` learns from a stream.

    Parameters
    ----------
    @ *

    Attributes
    ----------
    @ C_ n_modules_ validation_errors_ n_parameters_ n_features_in_ feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = FDSNRegressor(n_modules=5, random_state=0).fit(X[:1500], y[:1500])
    >>> model.score(X[1500:], y[1500:]) > 0.8
    True
    """

    _network_class = FDSNNetwork

    def __init__(
        self,
        n_hidden: int = 100,
        n_modules: int = 30,
        *,
        C: float | None = None,
        init: str = "data",
        activation: str = "sigmoid",
        forgetting_factor: float = 1.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())


@expand_docstring_entries
class FDSNClassifier(IncrementalELMClassifier, StagedPredictionMixin):
    """Fast deep stacked network (FDSN-ELM), with one 0/1 target for each class.

    Each module is a small ELM, whose output is added to the next one's pre-activation. X is
    projected only once, so the model stays small with many columns. X may be an array, a numeric
    DataFrame, a sparse matrix or a Dask collection, and `partial_fit` learns from a stream.

    Parameters
    ----------
    @ *

    Attributes
    ----------
    @ classes_ C_ n_modules_ validation_errors_ n_parameters_ n_features_in_ feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = FDSNClassifier(n_modules=5, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9, len(list(model.staged_predict(X)))
    (True, 5)
    """

    _network_class = FDSNNetwork

    def __init__(
        self,
        n_hidden: int = 100,
        n_modules: int = 30,
        *,
        C: float | None = None,
        init: str = "data",
        activation: str = "sigmoid",
        class_weight: dict | str | None = None,
        probability: bool = True,
        forgetting_factor: float = 1.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())


@expand_docstring_entries
class DSNRegressor(BaseELMRegressor, StagedPredictionMixin):
    """Deep stacked network (DSN-ELM), for one response or several.

    Each module is a small ELM with separate weights for X and all earlier outputs. X may be an
    array, a numeric DataFrame or a sparse matrix.

    Parameters
    ----------
    @ *

    Attributes
    ----------
    @ C_ n_modules_ validation_errors_ n_parameters_ n_features_in_ feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = DSNRegressor(n_modules=5, random_state=0).fit(X[:1500], y[:1500])
    >>> model.score(X[1500:], y[1500:]) > 0.8
    True
    """

    _network_class = DSNNetwork
    _supports_dask = False

    def __init__(
        self,
        n_hidden: int = 100,
        n_modules: int = 30,
        *,
        C: float | None = None,
        init: str = "data",
        activation: str = "sigmoid",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())


@expand_docstring_entries
class DSNClassifier(BaseELMClassifier, StagedPredictionMixin):
    """Deep stacked network (DSN-ELM), with one 0/1 target for each class.

    Each module is a small ELM with separate weights for X and all earlier outputs. X may be an
    array, a numeric DataFrame or a sparse matrix.

    Parameters
    ----------
    @ *

    Attributes
    ----------
    @ classes_ C_ n_modules_ validation_errors_ n_parameters_ n_features_in_ feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = DSNClassifier(n_modules=5, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9, len(list(model.staged_predict(X)))
    (True, 5)
    """

    _network_class = DSNNetwork
    _supports_dask = False

    def __init__(
        self,
        n_hidden: int = 100,
        n_modules: int = 30,
        *,
        C: float | None = None,
        init: str = "data",
        activation: str = "sigmoid",
        class_weight: dict | str | None = None,
        probability: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())


@expand_docstring_entries
class StackedELMClassifier(BaseELMClassifier, StagedPredictionMixin):
    """Stacked ELM (S-ELM), with one 0/1 target for each class.

    Each module is a small ELM that keeps principal components of the previous module's hidden
    layer, and adds new nodes on X. X may be an array, a numeric DataFrame or a sparse matrix.

    Parameters
    ----------
    @ *

    Attributes
    ----------
    @ classes_ C_ n_modules_ n_parameters_ n_features_in_ feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = StackedELMClassifier(n_modules=5, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9, len(list(model.staged_predict(X)))
    (True, 5)
    """

    _network_class = StackedELMNetwork
    _supports_dask = False
    n_components: int | None

    def __init__(
        self,
        n_hidden: int = 100,
        n_modules: int = 30,
        *,
        n_components: int | None = None,
        autoencoder: bool = False,
        C: float | None = None,
        init: str = "data",
        activation: str = "sigmoid",
        class_weight: dict | str | None = None,
        probability: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())

    def _build_network_shape(self, encoding: TargetEncoding) -> NetworkShape:
        n_components = self.n_components or self.n_hidden // 2
        if n_components >= self.n_hidden:
            raise ValueError(f"n_components={n_components} must be below n_hidden={self.n_hidden}.")
        return replace(super()._build_network_shape(encoding), n_components=n_components)
