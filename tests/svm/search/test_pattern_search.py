"""The pattern search, on synthetic scores and fit times for which the optimum is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from stackcade.svm.kernels import KernelSpec
from stackcade.svm.search import racing
from stackcade.svm.search.folds import SearchFold
from stackcade.svm.search.pattern_search import run_pattern_search
from stackcade.svm.search.scoring import FoldScore
from stackcade.svm.search.space import ParameterAxis, SearchSpace

SPACE = SearchSpace(
    (ParameterAxis.from_parameter("C", 1.0, None), ParameterAxis.from_parameter("gamma", 1.0, None))
)


@pytest.fixture
def run_search(monkeypatch):
    """Return a function that searches `score(log₂ C, log₂ γ, row_count)` on a mock clock.

    A fit takes (row_count / 1,000)² seconds at C = 4.
    """
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(racing, "time", SimpleNamespace(monotonic=lambda: clock.now))

    class MockRows:
        """Evenly spaced rows, whose nearest-neighbour γ is 2¹¹ at 1,000 rows."""

        def __getitem__(self, indices):
            return SimpleNamespace(X=indices[:, None] * 11 / len(indices), y=None, weight=None)

    class MockModel(SimpleNamespace):
        def fit(self, X, y, weight):
            self.row_count, required_iterations = len(X), len(X) * self.C
            self.n_iter_ = (
                required_iterations
                if self.max_iter < 0
                else min(required_iterations, self.max_iter)
            )
            self.fit_status_ = self.n_iter_ < required_iterations
            clock.now += self.n_iter_ / 4 * len(X) / 1e6

    def search_score(score, row_count, budget=np.inf):
        def score_model(model, _):
            return FoldScore(
                score(np.log2(model.C), np.log2(model.gamma), model.row_count), np.empty(0)
            )

        folds = [
            SearchFold(
                0, np.arange(row_count), np.arange(row_count // 4), 0, np.zeros(row_count, bool)
            )
        ]
        context = racing.SearchContext(
            MockModel,
            {},
            KernelSpec("rbf", 1.0, 3, 0.0),
            SPACE,
            MockRows(),
            score_model,
            deadline=budget,
            verbose=False,
        )
        stages = list(run_pattern_search(context, folds, use_all_folds=False))
        log2_params = np.log2(
            list(SPACE.get_parameters(stages[-1].best_candidate).values())
        ).tolist()
        return SimpleNamespace(
            log2_params=log2_params, sizes=[stage.row_count for stage in stages], seconds=clock.now
        )

    return search_score


@pytest.mark.parametrize("peak", [(2, 0), (10, -13), (-6, 15)])
def test_peak_far_from_initial_candidate_is_found(run_search, peak):
    result = run_search(lambda C, gamma, _: -np.hypot(C - peak[0], gamma - peak[1]), 1000)
    assert result.log2_params == list(peak)


def test_plateau_around_initial_candidate_is_crossed(run_search):
    result = run_search(lambda C, gamma, _: max(0.5, 1 - 0.1 * np.hypot(C - 6, gamma - 7)), 1000)
    assert result.log2_params == [6, 7]


@pytest.mark.parametrize("peak", range(2, 12))
def test_narrow_peak_is_found_at_any_gamma_up_to_neighbor_distance(run_search, peak):
    assert run_search(
        lambda _, gamma, __: max(0.5, 1 - 0.3 * abs(gamma - peak)), 1000
    ).log2_params == [2, peak]


def test_peak_that_needs_more_rows_is_found_after_search_drifts_to_small_c(run_search):
    def compute_score(C, gamma, row_count):
        has_peak = row_count > 1000 and C > -2
        return 0.5 - 1e-3 * C + has_peak * max(0, 0.4 - 0.2 * abs(gamma - 13))

    assert run_search(compute_score, 4000).log2_params[1] == 13


def test_c_does_not_increase_for_negligible_gain(run_search):
    assert (
        run_search(lambda C, gamma, _: 0.9 + 1e-5 * C - 0.01 * abs(gamma), 1000).log2_params[0] <= 2
    )


def score_with_increasing_gamma(C, gamma, row_count):
    doublings = np.log2(row_count / 1000)
    return 5 * doublings - abs(gamma - doublings / 2) - abs(C - 2)


def test_gamma_is_extrapolated_beyond_largest_sample(run_search):
    result = run_search(score_with_increasing_gamma, 1_024_000)
    assert result.sizes == [1000, 4000, 16_000, 64_000, 256_000]
    assert result.log2_params == [2, 5]


def test_gamma_is_not_extrapolated_past_score_drop(run_search):
    def compute_score(C, gamma, row_count):
        return score_with_increasing_gamma(C, gamma, row_count) - 20 * (gamma > 4.5)

    assert run_search(compute_score, 1_024_000).log2_params == [2, 4.5]


@pytest.mark.parametrize("budget", [3, 20, 150, 1000, 8000])
@pytest.mark.parametrize(
    "score", [score_with_increasing_gamma, lambda C, *_: C], ids=["gamma", "costly C"]
)
def test_search_respects_time_budget(run_search, score, budget):
    assert budget / 5 < run_search(score, 1_024_000, budget).seconds <= 1.2 * budget


def test_gamma_is_extrapolated_when_time_budget_ends_search(run_search):
    result = run_search(score_with_increasing_gamma, 1_024_000, budget=4000)
    assert result.sizes[-1] < 64_000
    assert result.log2_params[1] == pytest.approx(5, abs=0.5)
