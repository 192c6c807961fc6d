import pandas as pd

from stackcade.study.evaluation.critical_path import (
    compute_critical_path_seconds,
    count_critical_path_kernel_evaluations,
)


def make_two_leaf_cascade(second_leaf_node):
    return pd.DataFrame(
        [
            ("root", "a;b", 0, 4.0, 100, 9.0),
            ("a", None, 0, 1.0, 0, 0.0),
            ("b", None, second_leaf_node, 2.0, 0, 1.0),
        ],
        columns=["name", "after", "node", "cpu_seconds", "bytes_in", "started"],
    )


def test_tasks_on_different_nodes_run_in_parallel():
    assert compute_critical_path_seconds(make_two_leaf_cascade(1)) == 2 + 4


def test_tasks_on_one_node_run_sequentially():
    assert compute_critical_path_seconds(make_two_leaf_cascade(0)) == 1 + 2 + 4


def test_transfer_time_is_bytes_divided_by_bandwidth():
    assert compute_critical_path_seconds(make_two_leaf_cascade(1), bandwidth=50) == 2 + 2 + 4


def test_kernel_evaluations_follow_the_critical_path_plus_a_feedback_lower_bound():
    first_pass = make_two_leaf_cascade(1).assign(
        round=1, layer=[1, 0, 0], n_rows=[50, 100, 100], n_support=[40, 20, 30]
    )
    assert count_critical_path_kernel_evaluations(first_pass) == (
        first_pass_count := 100 * 30 + 50 * 40
    )
    refits = pd.DataFrame({"round": [2, 3], "layer": 1, "n_rows": 70, "n_support": [44, 45]})
    assert (
        count_critical_path_kernel_evaluations(pd.concat([first_pass, refits], ignore_index=True))
        == first_pass_count + 80 * 40 + 45**2
    )
