"""The `stackcade` command. Subcommands import their libraries lazily, so that --help is fast."""

import gc
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand, TyperOption

from stackcade.cli.workflow import WorkflowLauncher
from stackcade.study.project_directory import PROJECT_DIRECTORY

app = typer.Typer(
    help="Fast kernel SVMs and stacked ELMs: reproduce their papers, or try them on your table.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

PASSTHROUGH_CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}


class CompactErrorCommand(TyperCommand):
    """A command that reports a usage error in one line, without the usage text."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            self._reject_repeated_options(ctx, args)
            return super().parse_args(ctx, args)
        except Exception as error:
            if hasattr(error, "ctx"):  # A usage error prints the usage text of its `ctx`.
                error.ctx = None
            raise

    def _reject_repeated_options(self, ctx: Any, args: list[str]) -> None:
        """Fail if a single-valued option occurs twice. The parser would keep only the last."""
        *_, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count == 1 or not isinstance(option, TyperOption) or option.multiple:
                continue
            if not option.is_flag or option.secondary_opts:
                name = "/".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"{name} takes one value, but was given {count} times.")


class MetricChoice(StrEnum):
    accuracy = "accuracy"
    balanced_accuracy = "balanced_accuracy"
    roc_auc = "roc_auc"
    average_precision = "average_precision"
    log_loss = "log_loss"
    r2 = "r2"
    rmse = "rmse"
    mae = "mae"


class TaskChoice(StrEnum):
    classification = "classification"
    regression = "regression"


class DecimalSeparatorChoice(StrEnum):
    point = "."
    comma = ","


TableFileArgument = Annotated[
    Path,
    Argument(metavar="FILE", help="CSV, TSV, Parquet, xlsx, ARFF or LIBSVM; may be compressed."),
]
SeparatorOption = Annotated[
    str | None, Option(metavar="CHARACTER", help="The field separator, or `tab` or `space`.")
]
DecimalSeparatorOption = Annotated[
    DecimalSeparatorChoice | None, Option("--decimal", help="The decimal separator.")
]
HeaderOption = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row is a header.")
]
ColumnTypesOption = Annotated[
    list[str] | None,
    Option(
        "--type",
        metavar="COLUMN=TYPE",
        help="number, category, date, date-dmy, date-mdy or date-ymd. Repeatable.",
    ),
]
CoresOption = Annotated[int | None, Option(min=1, help="Number of cores.  [default: all]")]
SlurmOption = Annotated[bool, Option("--slurm", help="Submit the fits as SLURM jobs.")]
ConfigFilesOption = Annotated[
    list[Path] | None,
    Option(
        "--configfile",
        metavar="FILE",
        exists=True,
        dir_okay=False,
        help="A config file that overrides others.",
    ),
]


@app.command("reproduce", cls=CompactErrorCommand, context_settings=PASSTHROUGH_CONTEXT_SETTINGS)
def run_reproduce_command(
    context: typer.Context,
    quick: Annotated[bool, Option("--quick", help="Run at a reduced scale.")] = False,
    cores: CoresOption = None,
    slurm: SlurmOption = False,
    configfiles: ConfigFilesOption = None,
) -> None:
    """Reproduce both papers in the current directory. Extra arguments are passed to Snakemake."""
    from stackcade.cli.reproduce import run_study

    launcher = WorkflowLauncher(cores, slurm, configfiles or [], context.args)
    run_study(launcher, [PROJECT_DIRECTORY / "config/quick.yaml"] if quick else [])


@app.command("compare", cls=CompactErrorCommand, context_settings=PASSTHROUGH_CONTEXT_SETTINGS)
def run_compare_command(
    context: typer.Context,
    file: TableFileArgument,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The target column.  [default: the last column]")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The output directory.")] = Path("comparison"),
    methods: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="The methods to compare, such as SVC,CellSVC,FDSN,KNN."),
    ] = None,
    seeds: Annotated[
        int | None,
        Option(
            min=1,
            max=1000,
            help="Number of train/test splits.  [default: 5, fewer on large tables]",
        ),
    ] = None,
    task: Annotated[
        TaskChoice | None,
        Option(help="The type of prediction.  [default: inferred from the target]"),
    ] = None,
    metric: Annotated[
        MetricChoice | None,
        Option(
            help="The ranking metric.  [default: accuracy, balanced_accuracy if imbalanced, or r2]"
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Exclude a column. Repeatable.")
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Keep rows with equal values on the same side of each split."
        ),
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Train on earlier rows, and test on later ones.")
    ] = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="A test file for the best model's final score.")
    ] = None,
    missing_values: Annotated[
        list[str] | None,
        Option(
            "--missing-value",
            metavar="[COLUMN=]NUMBER",
            help="A number, such as -999, that encodes a missing value. Repeatable.",
        ),
    ] = None,
    real_values: Annotated[
        list[str] | None,
        Option(
            "--real-value",
            metavar="[COLUMN=]NUMBER",
            help="A number that looks like such a code, but is data. Repeatable.",
        ),
    ] = None,
    types: ColumnTypesOption = None,
    separator: SeparatorOption = None,
    decimal: DecimalSeparatorOption = None,
    header: HeaderOption = None,
    cores: CoresOption = None,
    slurm: SlurmOption = False,
    configfiles: ConfigFilesOption = None,
) -> None:
    """Rank methods on your table, and save the best. Extra arguments are passed to Snakemake."""
    from stackcade.cli.compare import resolve_task, run_comparison, validate_extra_options
    from stackcade.cli.output_directory import OutputDirectory
    from stackcade.comparison.candidates import resolve_method_names
    from stackcade.comparison.dataset_loader import load_table
    from stackcade.comparison.workflow_config import build_comparison_config

    launcher = WorkflowLauncher(cores, slurm, configfiles or [], context.args)
    with _use_compact_error_messages():
        validate_extra_options(
            context.args, [name for parameter in context.command.params for name in parameter.opts]
        )
        method_names = resolve_method_names(methods or [])
        output_directory = OutputDirectory(out)
        output_directory.validate_output_paths()
        metric_name = _get_enum_value(metric)
        table = load_table(
            file,
            target,
            drop=drop or [],
            group=group,
            test=test,
            types=_parse_column_types(types),
            separator=separator,
            decimal=_get_enum_value(decimal),
            header=header,
            task=resolve_task(_get_enum_value(task), metric_name),
            time=time,
            missing_values=missing_values or [],
            real_values=real_values or [],
        )
        config = build_comparison_config(table, method_names, seeds, metric_name, test)
        _log_message("Note", table.task_note)
        if ranking := run_comparison(table, config, output_directory, launcher):
            typer.echo(f"{_replace_control_characters(ranking)}Report: {out / 'index.html'}")
            typer.echo(f"Model:  {out / 'model.skops'}")


@app.command("predict", cls=CompactErrorCommand)
def run_predict_command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.skops from `compare`.")],
    file: TableFileArgument,
    scores: Annotated[bool, Option("--scores", help="Add a score for each class.")] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a probability for each class.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy an input column to the output. Repeatable."),
    ] = None,
    allow_empty: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Impute this column if it is empty. Repeatable."),
    ] = None,
    types: ColumnTypesOption = None,
    separator: SeparatorOption = None,
    decimal: DecimalSeparatorOption = None,
    header: HeaderOption = None,
) -> None:
    """Write one prediction for each row, as CSV on standard output."""
    from stackcade.cli.predict import predict_file, write_predictions

    with _use_compact_error_messages():
        predictions, notes = predict_file(
            model,
            file,
            keep=keep or [],
            include_scores=scores,
            include_probabilities=probabilities,
            types=_parse_column_types(types),
            separator=separator,
            decimal=_get_enum_value(decimal),
            header=header,
            allow_empty=allow_empty or [],
        )
        for note in notes:
            _log_message("Note", note)
        write_predictions(predictions, sys.stdout.buffer)


@app.command("compile")
def run_compile_command() -> None:
    """Compile every estimator ahead of time, for example while building a container image."""
    from stackcade.compile import main

    main()


@app.command(
    "svm-train",
    context_settings=PASSTHROUGH_CONTEXT_SETTINGS,
    options_metavar="[OPTIONS] TRAINING_FILE [MODEL_FILE]",
)
def run_svm_train_command(context: typer.Context) -> None:
    """Train as LIBSVM's svm-train does, with its options, defaults and files.

    \b
    -s TYPE     0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
    -t KERNEL   0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
    -d DEGREE   of the polynomial (3)
    -g GAMMA    of the kernel (1 / the highest index)
    -r COEF0    of the polynomial and the sigmoid (0)
    -c C        of C-SVC and both SVRs (1)
    -n NU       of nu-SVC, one-class and nu-SVR (0.5)
    -p EPSILON  of epsilon-SVR's loss (0.1)
    -m MB       of kernel cache (100)
    -e TOL      on the KKT gap (0.001)
    -h 0|1      shrinking (1)
    -b 0|1      probabilities (0)
    -wI WEIGHT  multiplies C for class I of C-SVC (1)
    -v N        cross-validate on N folds, and write no model
    -q          quiet
    """
    with _suspend_garbage_collection():
        from stackcade.cli.svm_train import run_svm_train

    with _use_compact_error_messages(ValueError, MemoryError):
        run_svm_train(context.args)


@app.command(
    "svm-predict",
    context_settings=PASSTHROUGH_CONTEXT_SETTINGS,
    options_metavar="[OPTIONS] TEST_FILE MODEL_FILE OUTPUT_FILE",
)
def run_svm_predict_command(context: typer.Context) -> None:
    """Predict as LIBSVM's svm-predict does, with its options and files.

    \b
    -b 0|1  probabilities (0)
    -q      quiet
    """
    with _suspend_garbage_collection():
        from stackcade.cli.svm_predict import run_svm_predict

    with _use_compact_error_messages(ValueError, MemoryError):
        run_svm_predict(context.args)


def _parse_column_types(options: list[str] | None) -> dict[str, str]:
    """Return the type of each column, from `--type` values of the form COLUMN=TYPE."""
    pairs = [option.rpartition("=") for option in options or []]
    if any(not name or not kind for name, _, kind in pairs):
        raise typer.BadParameter("expected COLUMN=TYPE, such as zip=category.", param_hint="--type")
    types: dict[str, str] = {}
    for name, _, kind in pairs:
        if types.setdefault(name, kind.strip().lower()) != kind.strip().lower():
            raise typer.BadParameter(f"column {name!r} has two types.", param_hint="--type")
    return types


def _get_enum_value(choice: StrEnum | None) -> str | None:
    return choice.value if choice else None


@contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Disable garbage collection in the block, then exempt all existing objects from it.

    Scanning the imported libraries' objects, during import and at exit, takes a fifth of a short
    run.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _use_compact_error_messages(*extra_error_types: type[Exception]) -> Iterator[None]:
    """Print warnings and user errors without source lines or a traceback.

    `InputError`, `OSError` and `extra_error_types` are user errors, and exit with status 1.
    """
    from stackcade.exceptions import InputError

    user_error_types: tuple[type[Exception], ...] = (InputError, OSError, *extra_error_types)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _log_message("Warning", message)
        try:
            yield
        except BrokenPipeError:
            raise  # Typer exits silently if the consumer, such as `head`, closes the pipe.
        except user_error_types as error:
            _log_message("Error", error)
            raise typer.Exit(1) from None


def _log_message(level: str, message: object) -> None:
    typer.echo(f"{level}: {_replace_control_characters(str(message))}", err=True)


def _replace_control_characters(text: str) -> str:
    """Replace control characters other than newline, so that data cannot control the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
