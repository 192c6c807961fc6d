import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from stackcade.tables.encoder import TableEncoder

DAYS = pd.date_range("2020-03-01", periods=1500)
HOURS = pd.date_range("2021-02-01", periods=1500, freq="h", tz="America/New_York")
NOISE, COVARIATE = np.random.default_rng(0).normal(size=(2, 1500))


def select_groups(cells, y):
    table = pd.DataFrame({"time": cells, "covariate": COVARIATE})
    return TableEncoder().fit(table, y).columns_[0].calendar_groups


@pytest.mark.parametrize(
    ("cells", "effect"),
    [
        (DAYS.strftime("%d/%m/%Y"), DAYS.day_of_week >= 5),
        (DAYS, DAYS.month == 12),
        (DAYS, np.sin(2 * np.pi * DAYS.day_of_year / 365)),
        (HOURS, HOURS.hour.isin([8, 17])),
        (HOURS, HOURS.day_of_week == 0),
        (HOURS.strftime("%I:%M %p"), HOURS.hour.isin([23, 0, 1])),
    ],
    ids=["weekend", "december", "season", "local-hour", "local-weekday", "time-of-day"],
)
def test_calendar_effects_extrapolate_to_later_rows(cells, effect):
    table, effect = pd.DataFrame({"time": cells}), 5 * np.asarray(effect, float)
    model = make_pipeline(TableEncoder(), Ridge()).fit(table[:1100], (effect + NOISE)[:1100])
    assert model.score(table[1100:], effect[1100:]) > 0.95


@pytest.mark.parametrize("times", [DAYS, HOURS], ids=["days", "hours"])
@pytest.mark.parametrize(
    "signal",
    [0, 3 * COVARIATE, np.arange(1500) / 50, np.exp(np.arange(1500) / 400), COVARIATE.cumsum()],
    ids=["noise", "covariate", "linear", "exponential", "random-walk"],
)
def test_target_without_calendar_effect_gets_no_calendar_features(times, signal):
    assert select_groups(times, signal + NOISE) == ()


@pytest.mark.parametrize(
    "y",
    [
        np.where((DAYS.day_of_week == 2) + NOISE > 1, "late", "punctual"),
        np.where(DAYS.day_of_week < 5, COVARIATE, -COVARIATE) + NOISE,
        np.c_[NOISE, (DAYS.day_of_week == 2) + COVARIATE + NOISE / 2],
    ],
    ids=["classes", "interaction", "multi-output"],
)
def test_only_the_relevant_period_is_selected(y):
    assert select_groups(DAYS, y) == ("weekday",)


def test_kernel_model_forecasts_a_weekday_effect():
    table, effect = pd.DataFrame({"time": DAYS}), 5.0 * (DAYS.day_of_week < 5)
    model = make_pipeline(TableEncoder(), KernelRidge(kernel="rbf", gamma=1))
    assert model.fit(table[:500], (effect + NOISE)[:500]).score(table[500:], effect[500:]) > 0.99


def test_day_count_is_kept_for_a_trend_or_a_second_date():
    y, table = 5.0 * (DAYS.day_of_week < 5) + NOISE, pd.DataFrame({"time": DAYS})
    assert "time" not in TableEncoder().fit(table, y).get_feature_names_out()
    assert "time" in TableEncoder().fit(table, y + np.linspace(0, 1, 1500)).get_feature_names_out()
    assert "time" in TableEncoder().fit(table.assign(end=DAYS[::-1]), y).get_feature_names_out()


def test_without_a_target_each_covered_period_is_encoded():
    assert select_groups(DAYS, None) == ("weekday", "season")
    assert select_groups(HOURS, None) == ("time of day", "weekday")


def test_missing_date_has_zero_calendar_features():
    table = pd.DataFrame({"time": [*DAYS[:30], None]})
    assert TableEncoder().fit_transform(table)[-1].tolist() == [0, 1] + [0] * 7
