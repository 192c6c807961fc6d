import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from stackcade.cli import app


@pytest.fixture(scope="session")
def run_command():
    """Return a function that runs the command in-process. An uncaught exception fails the test."""
    return lambda *arguments: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False
    )


@pytest.fixture(scope="session")
def run_failing_command(run_command):
    """Return a function that runs a command that must fail, and returns its one-line error."""

    def get_error_line(*arguments):
        result = run_command(*arguments)
        assert (result.exit_code, result.stdout) == (1, "")
        [line] = result.stderr.splitlines()
        return line

    return get_error_line


@pytest.fixture(scope="session")
def table():
    """Three classes that `size` separates. Names and labels resemble HTML and formulas."""
    generator = np.random.default_rng(0)
    classes = np.arange(90) % 3
    return pd.DataFrame(
        {
            "key": [f"{row:04}" for row in range(90)],
            "size": (10 * classes + generator.uniform(size=90)).round(2),
            "=1+1": generator.choice(["red", "<i>blue</i>"], 90, p=[0.7, 0.3]),
            "<b>{kind}</b>": np.array(["-1", "=SUM(A1)", "<script>x</script>"])[classes],
        }
    )
