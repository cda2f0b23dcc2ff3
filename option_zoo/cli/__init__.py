"""The `option-zoo` command. Commands import what they need, so `--help` does not wait for torch."""

import io
import sys
import warnings
from typing import Any

import typer

from option_zoo.base import OptionZooError
from option_zoo.base.errors import OptionZooWarning, printable
from option_zoo.cli import (
    bring,
    browse,
    deploy,
    learn,
    planning,
    running,
    settings,
    share,
    use,
    viewing,
    watch,
)

app = typer.Typer(
    help="Trained hierarchical-RL skills, and the runtime that puts them to work.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command("list")(browse.list_checkpoints)
app.command("import")(bring.import_policies)
for command in (
    browse.info,
    settings.settings,
    planning.survey,
    planning.plan,
    use.adapt,
    use.evaluate,
    learn.benchmark,
    viewing.view,
    watch.play,
    watch.plot,
    deploy.export,
    learn.recipe,
    learn.train,
    share.publish,
):
    app.command()(command)
app.command(context_settings=running.OWN_FLAGS, add_help_option=False)(running.run)


def main(arguments: list[str] | None = None) -> None:
    show_warning = warnings.showwarning
    for stream in (sys.stdout, sys.stderr):  # Windows redirects in cp1252, which lacks our signs.
        if isinstance(stream, io.TextIOWrapper) and stream.errors in ("strict", "surrogateescape"):
            stream.reconfigure(errors="replace")

    def show_ours_plainly(message: Any, category: Any, *details: Any) -> None:
        if category is OptionZooWarning:
            print(f"Warning: {printable(message)}", file=sys.stderr)
        else:
            show_warning(printable(message), category, *details)

    with warnings.catch_warnings():
        warnings.showwarning = show_ours_plainly  # type: ignore[assignment]
        try:
            app(arguments, prog_name="option-zoo")
        except OptionZooError as error:
            print(f"Error: {printable(error)}", file=sys.stderr)
            sys.exit(1)
