from sklearn.datasets import load_iris
from sklearn.feature_selection import f_classif

from stackcade.study.evaluation.estimator_factory import build_estimator

FOREST = {"estimator": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 3}}


def test_nested_estimators_are_built_and_seeded():
    select = {
        "estimator": "sklearn.feature_selection.SelectKBest",
        "params": {"k": 2, "score_func": {"import": "sklearn.feature_selection.f_classif"}},
    }
    pipeline = {
        "estimator": "sklearn.pipeline.Pipeline",
        "params": {"steps": [["select", select], ["forest", FOREST]]},
    }
    folds = {"estimator": "sklearn.model_selection.KFold", "params": {"shuffle": True}}
    search = build_estimator(
        {
            "estimator": "sklearn.model_selection.GridSearchCV",
            "params": {"estimator": pipeline, "cv": folds, "param_grid": {"select__k": [1, 2]}},
        },
        seed=7,
    ).fit(*load_iris(return_X_y=True))
    assert search.cv.random_state == search.best_estimator_["forest"].random_state == 7
    assert search.best_estimator_["select"].score_func is f_classif


def test_explicit_random_state_is_kept():
    assert build_estimator(FOREST | {"params": {"random_state": 3}}, seed=7).random_state == 3
