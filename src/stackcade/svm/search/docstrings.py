"""The parameter and attribute descriptions that the docstrings of the searches share."""

from stackcade.svm.docstrings import expand_docstring_entries
from stackcade.utils.docstrings import expand_docstring, parse_docstring_entries

_DOCSTRING_ENTRIES = parse_docstring_entries("""
cv : int, splitter, iterable of (train, test) indices, or None
    None means 5 shuffled folds. On large data, only as many are used as a stable score needs.
    Otherwise the best candidate is scored on every fold. An int gives shuffled folds, which
    do not split any `groups` passed to `fit`. Pass `TimeSeriesSplit()` for time series.
time_budget : float or None
    The time limit of the search in seconds, excluding the refit. The search then uses fewer
    rows or candidates, and its result depends on the machine. The first fit, on at most 2,000
    rows, always runs.
verbose : bool
    Whether to print each candidate's score, and the refit's progress, to standard error.
random_state : int, RandomState or None
    Seeds the folds and samples. Without `time_budget`, an int makes the result reproducible.
best_params_ : dict
    The selected parameters, by their names in `best_estimator_`.
best_score_ : float
    Their mean validation score, when fitted on the last stage's sample.
best_index_ : int
    Their row in `cv_results_`.
cv_results_ : dict of columns, for `pandas.DataFrame`
    One row per candidate and sample size: `params`, `param_<name>`, `n_rows` (training rows),
    `n_folds` (evaluated folds), `split<i>_test_score`, `mean_test_score`, `std_test_score`,
    `rank_test_score`, and `mean_fit_time`, which includes scoring.
search_time_, refit_time_ : float
    The durations of the search and the refit, in seconds.
n_features_in_ : int
    The number of features. A DataFrame's column names are in `feature_names_in_`.
""")
# These keys expand to themselves, so that `expand_docstring_entries` fills in the SVMs' entries.
_DOCSTRING_ENTRIES |= {
    key: f"@ {key}"
    for key in ("built_in_kernel", "degree", "coef0", "cache_size", "n_jobs", "classes_")
}


def expand_search_docstring[Estimator: type](cls: Estimator) -> Estimator:
    return expand_docstring_entries(expand_docstring(cls, _DOCSTRING_ENTRIES))
