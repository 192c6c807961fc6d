"""Compare the searches with a dense grid on generated problems, for docs/tuning-benchmarks.md."""

from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

from benchmarks.harness.datasets import DataSplit, split_at
from benchmarks.harness.suite import Row, RunContext, Suite, filter_rows
from benchmarks.harness.timing import measure_cpu_seconds
from benchmarks.reporting.markdown import format_table
from stackcade import SVC, SVCCV, SVR, SVRCV

# The search was designed on the problems of seeds 0 and 1.
PROBLEM_SEED = 2
TRAIN_ROW_COUNT, TEST_ROW_COUNT = 2500, 20_000
GRID_CS, GRID_FOLD_COUNT = 4.0 ** np.arange(-2, 5), 3
# Multiples of the signal's γ, which saves the grid time. The search doesn't receive that γ.
GRID_GAMMA_FACTORS = 2.0 ** np.arange(-4, 8)
MAX_SCORE_DEFICIT = 0.02
# The column count and the signal's γ. A narrow kernel can only be fitted in few dimensions.
SCALES = [
    (20, 0.002),
    (10, 0.01),
    (6, 0.05),
    (4, 0.2),
    (3, 1),
    (2, 5),
    (2, 20),
    (1, 100),
    (1, 500),
    (1, 2000),
]


@dataclass(frozen=True)
class Problem:
    """Uniform columns of unit variance, and a noisy target signal of RBF scale `gamma`.

    `signal` is "field" (a Gaussian process with that RBF kernel), "periodic" (a product of sines,
    whose sign is a checkerboard) or "trend" (the same plus a linear term). `positive_fraction` of
    the rows are in the second class or, if the metric is "r2", have a target above the noise.
    """

    column_count: int
    gamma: float
    signal: str
    scoring: str
    positive_fraction: float
    noise: float
    seed: int

    def generate_rows(self) -> DataSplit:
        rng, row_count = np.random.default_rng(self.seed), TRAIN_ROW_COUNT + TEST_ROW_COUNT
        X = rng.uniform(-(3**0.5), 3**0.5, (row_count, self.column_count))
        signal, noise = self._generate_signal(X, rng), self.noise * rng.normal(size=row_count)
        if self.scoring != "r2":
            y = (signal + noise > np.quantile(signal + noise, 1 - self.positive_fraction)) * 1
        elif self.positive_fraction < 1:
            excess = np.maximum(signal - np.quantile(signal, 1 - self.positive_fraction), 0)
            y = 1000 * excess / excess.max() + noise
        else:
            y = signal + noise
        return split_at(X, y, TRAIN_ROW_COUNT)

    def _generate_signal(self, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        phases = rng.uniform(0, 2 * np.pi, 64)
        if self.signal == "field":  # Random Fourier features.
            frequencies = rng.normal(0, np.sqrt(2 * self.gamma), (self.column_count, len(phases)))
            signal = np.cos(X @ frequencies + phases).sum(axis=1)
        else:
            signal = np.sin(2 * np.sqrt(self.gamma) * X[:, :2] + phases[:2][: X.shape[1]]).prod(1)
        signal = signal / signal.std() + (self.signal == "trend") * X[:, 0]
        return signal / signal.std()


def list_problems(seed: int) -> list[Problem]:
    """Return a regression, a balanced and an imbalanced classification for each of `SCALES`."""
    rng = np.random.default_rng(seed)
    tasks = zip(
        cycle([("r2", 1), ("r2", 1), ("r2", 0.01)]),
        cycle([("accuracy", 0.5), ("accuracy", 0.3)]),
        cycle([("roc_auc", 0.01), ("balanced_accuracy", 0.1), ("roc_auc", 0.04)]),
    )
    return [
        Problem(
            *scale,
            str(rng.choice(["field", "periodic", "trend"])),
            *task,
            float(rng.choice([0.1, 0.3, 0.6])),
            int(rng.integers(2**31)),
        )
        for scale, scale_tasks in zip(SCALES, tasks, strict=False)
        for task in scale_tasks
    ]


def build_grid(problem: Problem, y: np.ndarray) -> GridSearchCV:
    if problem.scoring == "r2":
        unit, splitter, model = y.std(), KFold, SVR(epsilon=0.1 * y.std(), tol=0.01 * y.std())
    else:
        unit, splitter, model = 1, StratifiedKFold, SVC()
    values = {"C": unit * GRID_CS, "gamma": problem.gamma * GRID_GAMMA_FACTORS}
    if problem.scoring not in ("r2", "accuracy"):
        values["class_weight"] = [None, "balanced"]
    folds = splitter(GRID_FOLD_COUNT, shuffle=True, random_state=0)
    return GridSearchCV(model, values, scoring=problem.scoring, cv=folds)


def measure_method(problem: Problem, method: str, context: RunContext) -> list[Row]:
    """Fit `method` ("grid" or "search") on `problem`, and score it on the test rows."""
    X, y, X_test, y_test = problem.generate_rows()
    if method == "grid":
        model = build_grid(problem, y)
    else:
        search_class = SVRCV if problem.scoring == "r2" else SVCCV
        model = search_class(scoring=problem.scoring, random_state=0)
    cpu_seconds = measure_cpu_seconds(partial(model.fit, X, y))
    score = get_scorer(problem.scoring)(model, X_test, y_test)
    return [{"cpu_seconds": cpu_seconds, "gamma": model.best_params_["gamma"], "score": score}]


def render_blocks(problems: list[Problem], rows: list[Row]) -> dict[str, str]:
    grids, searches = filter_rows(rows, "*/grid"), filter_rows(rows, "*/search")
    lines = [
        (
            f"{problem.signal}, noise {problem.noise:g}",
            str(problem.column_count),
            problem.scoring,
            f"{problem.positive_fraction:.0%}" if problem.positive_fraction < 1 else "",
            *(f"{row['gamma']:,.4g}" for row in (grid, search)),
            *(f"{row['score']:.3f}" for row in (grid, search)),
        )
        for problem, grid, search in zip(problems, grids, searches, strict=True)
    ]
    header = "Signal", "Columns", "Score", "Positives", "Grid's γ", "Search's γ", "Grid", "Search"
    differences = np.subtract([row["score"] for row in searches], [row["score"] for row in grids])
    summary = (
        f"The search's test score is at most {MAX_SCORE_DEFICIT} below the grid's on "
        f"{np.sum(differences >= -MAX_SCORE_DEFICIT)} of {len(problems)} problems. It differs by "
        f"{differences.mean():+.3f} on average, and by {differences.min():+.3f} at worst."
    )
    return {"quality": f"{summary}\n\n{format_table(header, lines)}"}


def build_suite() -> Suite:
    problems = list_problems(PROBLEM_SEED)
    cases = {
        f"search-quality/{method}/{PROBLEM_SEED}-{index}": partial(measure_method, problem, method)
        for method in ("grid", "search")
        for index, problem in enumerate(problems)
    }
    return Suite("search-quality", cases, "tuning-benchmarks.md", partial(render_blocks, problems))
