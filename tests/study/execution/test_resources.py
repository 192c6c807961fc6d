import pytest

from stackcade.study.execution.resources import estimate_job_resources

COVERTYPE = {"rows": 581_012, "columns": 54}
ELM = {"n_hidden": 3000}


@pytest.mark.parametrize("parameters", [ELM, {"C": 1}])
def test_request_grows_with_row_count_and_retries(parameters):
    small, large = (estimate_job_resources(COVERTYPE, size, parameters, 5) for size in (5000, None))
    retry = estimate_job_resources(COVERTYPE, 5000, parameters, 5, attempt=2)
    assert large.mem_mb > small.mem_mb
    assert large.runtime > small.runtime
    assert (retry.mem_mb, retry.runtime) == (2 * small.mem_mb, 2 * small.runtime)


def test_thread_count_depends_on_the_data_and_not_the_method():
    threads = estimate_job_resources(COVERTYPE, 5000, ELM, 1).threads
    assert threads == estimate_job_resources(COVERTYPE, 5000, {}, 1).threads
    assert threads > estimate_job_resources({"rows": 150, "columns": 4}, None, ELM, 1).threads
