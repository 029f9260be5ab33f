"""The commands."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import click

from .. import __version__, datasets, save, workflow
from .._atomic import check_output
from ..encoding.table import Table, array_columns
from ..workflow._bench import throughput
from ..workflow._plots import check_plot, save_plot
from . import _options, _reports
from ._options import keywords
from ._terminal import Screen


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="nearkin %(version)s")
@click.pass_context
def nearkin(context: click.Context) -> None:
    """Classify or estimate by the k nearest neighbours.

    DATA is delimited text, Parquet, .npy or .npz, or a folder or zip of images or text bitmaps.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def _show(screen: Screen, result: dict[str, Any], as_json: bool, text: str) -> None:
    if as_json:  # JSON has no number for p = inf, so it becomes the text "Infinity".
        screen.say(json.dumps(json.loads(json.dumps(result), parse_constant=str)))
    else:
        screen.say(f"\n{text}")


@nearkin.command()
@_options.model
@click.pass_obj
def demo(screen: Screen, **options: Any) -> None:
    """Classify the bundled wines and handwritten digits."""
    for name, data in (("wine", datasets.load_wine()), ("digits", datasets.load_digits())):
        cells = [*array_columns(data.data), data.target_names[data.target].astype(object)]
        table = Table.of([*data.feature_names, "class"], cells, source=f"the bundled {name}")
        screen.say(data.DESCR)
        model, *_, result = workflow.evaluate(table, label="class", **keywords(options))
        rate = throughput(model[-1], model[:-1].transform(table))
        screen.say(f"\n{_reports.scores(result, result['test_rows'])}\n")
        screen.say(
            f"Throughput: {rate:,.0f} predictions a second, on all {result['rows']:,} rows\n"
        )
    screen.say("Now try a file of your own: nearkin evaluate FILE")


@nearkin.command()
@click.argument("data")
@_options.test
@click.option("--test-size", type=float, help="The share of rows to test on.  [default: 0.25]")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Of the split.  [default: 0]")
@click.option("--plot", metavar="FILE", help="Draw predictions against labels: .png, .svg or .pdf.")
@_options.as_json
@_options.learning
@click.pass_obj
def evaluate(
    screen: Screen, data: str, test: str | None, plot: str | None, as_json: bool, **options: Any
) -> None:
    """Score a model on rows that it has not seen."""
    if plot:
        check_plot(plot, data, test)
    result = workflow.evaluate(data, test, **keywords(options, as_json))
    summary = result.summary
    _show(screen, summary, as_json, _reports.scores(summary, summary["test_rows"]))
    if plot:
        save_plot(result, plot)


@nearkin.command()
@click.argument("data")
@_options.test
@click.option("-o", "--output", metavar="MODEL", help="Save the winner.")
@click.option("--folds", type=click.IntRange(2), default=5, show_default=True)
@click.option("--seed", type=click.IntRange(0), metavar="N", default=0, show_default=True)
@click.option("--top", type=click.IntRange(1), default=5, help="Settings to print.  [default: 5]")
@click.option("--plot", metavar="FILE", help="Draw the score against k: .png, .svg or .pdf.")
@_options.as_json
@_options.learning
@click.pass_obj
def tune(
    screen: Screen, output: str | None, top: int, plot: str | None, as_json: bool, **options: Any
) -> None:
    """Find the best k, weights, p and scaling. Those that you give stay fixed."""
    if output:
        check_output(output, options["data"], options["test"])
    if plot:
        check_plot(plot, options["data"], options["test"])
        if output and os.path.realpath(output) == os.path.realpath(plot):
            raise ValueError("--output and --plot must name different files.")
    result = workflow.tune(**keywords(options, as_json))
    _show(screen, result.summary, as_json, _reports.tuning(result.summary, top))
    if output:
        save(result.model, output)
        screen.say(f"Saved {output}", err=as_json)
    if plot:
        save_plot(result, plot)


@nearkin.command()
@click.argument("data")
@click.option("-o", "--output", metavar="MODEL", required=True, help="The model file to write.")
@_options.learning
@click.pass_obj
def fit(screen: Screen, data: str, output: str, **options: Any) -> None:
    """Learn from labelled rows, and save the model."""
    check_output(output, data)
    save(workflow.fit(data, **keywords(options)), output)
    screen.say(f"Saved {output}")


@nearkin.command()
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", metavar="FILE", help="The CSV file.  [default: standard output]")
@click.option("--proba", is_flag=True, help="Add each class's share of the vote.")
@click.option("--explain", is_flag=True, help="Add each neighbour, its label and its distance.")
@_options.columns("--keep", "Columns to copy to the output, besides the ids.")
@_options.jobs
@_options.reading
@click.pass_obj
def predict(screen: Screen, model: str, data: str, output: Any, **options: Any) -> None:
    """Write a prediction for each row, as CSV."""
    if output in (None, "-"):
        output = screen if sys.stdout.isatty() else sys.stdout.buffer
    workflow.predict(model, data, output, **keywords(options, to_stderr=True))


@nearkin.command()
@click.argument("data", required=False)
@click.option("--rows", type=click.IntRange(20), help="Of random data.  [default: 50000]")
@click.option("--features", type=click.IntRange(1), help="Of random data.  [default: 32]")
@_options.as_json
@_options.learning
@click.pass_obj
def bench(screen: Screen, data: str | None, as_json: bool, **options: Any) -> None:
    """Time predictions on this machine, on DATA or on random numbers."""
    result = workflow.bench(data, **keywords(options, as_json))
    _show(screen, result, as_json, _reports.timings(result))
