"""`train` and `benchmark`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from option_zoo.base import OptionZooError
from option_zoo.base.paths import user_path
from option_zoo.cli.arguments import (
    AllowImport,
    EnvArgs,
    Json,
    Quiet,
    Source,
    key_values,
    numbers,
    records,
    report,
    words,
)
from option_zoo.storage.atomic import check_writable, write_files
from option_zoo.storage.card import card_of, score_rows
from option_zoo.storage.documents import changes_to, is_the_users
from option_zoo.storage.folder import CARD, RESULTS, RESULTS_CSV, read_config
from option_zoo.storage.zoo import is_path, locate

ASK_FOR_TASKS = (
    "FAMP needs a family of tasks that call for different behaviours. Give each one's keyword "
    "arguments to the environment with --tasks, as in '[{speed=1}, {speed=-1}]'."
)


def recipe(
    algorithm: Annotated[Literal["famp", "moc-her"], typer.Argument(case_sensitive=False)],
    env: Annotated[str, typer.Option(help="A Gymnasium id, or module:function.")],
    env_arg: EnvArgs = None,
    tasks: Annotated[
        str | None, typer.Option(help="The family to train on, as in '[{speed=1}, {speed=-1}]'.")
    ] = None,
    validation: Annotated[
        str | None, typer.Option(help="Other tasks, on which `train` tries the result.")
    ] = None,
) -> None:
    """Print a commented starter recipe for an environment and a family of its tasks."""
    kwargs = key_values(env_arg)
    if tasks is None and algorithm == "famp":
        print(ASK_FOR_TASKS, file=sys.stderr)
        if sys.stdin.isatty() and sys.stderr.isatty():
            tasks = typer.prompt("Tasks", default="[{}]", err=True)
    family, held_out = _task_list("--tasks", tasks), _task_list("--validation", validation)
    from option_zoo.training.starter import starter_recipe

    # TOML is UTF-8, whatever the terminal or a redirection would use.
    typer.echo(starter_recipe(algorithm, env, kwargs, family, held_out).encode(), nl=False)


def _task_list(flag: str, text: str | None) -> list[dict[str, Any]]:
    tasks = [] if text is None else key_values([f"tasks={text}"])["tasks"]
    if not isinstance(tasks, list) or not all(isinstance(each, dict) for each in tasks):
        raise OptionZooError(
            f"{flag} needs a table of keyword arguments for each task, as in "
            f"'[{{speed=1}}, {{speed=-1}}]', not {text!r}."
        )
    return tasks


def train(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or a bundled recipe's name.")],
    out: Annotated[Path, typer.Option(help="The folder of the run.")],
    seed: Annotated[int | None, typer.Option(help="Default: the recipe's.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override, as in phases.0.updates=10."),
    ] = None,
    init: Annotated[str | None, typer.Option(help="A checkpoint to start from.")] = None,
    extend: Annotated[
        str | None, typer.Option(help="A checkpoint that the first phases made: run the others.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last snapshot.")] = False,
    allow_import: AllowImport = False,
    device: Annotated[str, typer.Option(help="Where gradients are computed, as in cuda.")] = "cpu",
    judge: Annotated[bool, typer.Option(help="End by trying whether adapting helps.")] = True,
    quiet: Quiet = False,
    json: Json = False,
) -> None:
    """Train options from a recipe, and leave them in OUT/checkpoint."""
    overrides = key_values(settings)
    from option_zoo.training import verdict
    from option_zoo.training.run import runner

    try:
        path, plan = runner.read_plan(recipe, seed, overrides, init or extend)
        result = runner.run_plan(
            path, plan, out, resume, init, allow_import, device, not quiet, extend
        )
    except (KeyboardInterrupt, SystemExit):
        print(f"Stopped. --resume goes on from the snapshot in {out}.", file=sys.stderr)
        raise
    if isinstance(result, runner.FlatRun):
        kind, place, steps = "weights", result.weights, result.steps
    else:
        kind, place, steps = "checkpoint", out / "checkpoint", result.config.provenance.steps
    text = f"Trained {plan.name} in {steps:,} steps: {place}"
    if "MASTER_ADDR" in os.environ and os.environ.get("RANK", "0") != "0":
        return
    facts: dict[str, Any] = {kind: str(place), "steps": steps}
    if not json:  # First, since judging takes a while and may be interrupted.
        print(text, flush=True)
    if judge and not isinstance(result, runner.FlatRun):
        found = verdict.judge(result, plan, plan.family(path.absolute().parent, allow_import))
        facts["verdict"] = found._asdict()
    report(facts, json, "\n".join(facts["verdict"]["sentences"]) if "verdict" in facts else "")


def benchmark(
    source: Source,
    episodes: Annotated[str | None, typer.Option(help="Budgets, as in 0,8,20.")] = None,
    steps: Annotated[str | None, typer.Option(help="Budgets in steps instead.")] = None,
    tasks: Annotated[str | None, typer.Option(help="Groups, as in train,validation.")] = None,
    seeds: Annotated[str | None, typer.Option(help="Default: the scoring seeds, 100-102.")] = None,
    before: Annotated[
        str | None, typer.Option(help="A scored checkpoint to show beside it, such as a control.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Default: SOURCE if it is a folder, else ./NAME-results.")
    ] = None,
    jobs: Annotated[int, typer.Option(help="Processes to run at once.")] = 1,
    allow_import: AllowImport = False,
    quiet: Quiet = False,
    json: Json = False,
) -> None:
    """Adapt to each of the recipe's tasks and score it. Writes results.json and results.csv."""
    folder = locate(source)
    out = (
        user_path(out)
        if out
        else (folder if is_path(source) else Path(f"{read_config(folder).name}-results"))
    )
    budgets, chosen_seeds = numbers("--episodes", episodes), numbers("--seeds", seeds)
    step_budgets = numbers("--steps", steps)
    check_writable(out)
    for path in filter(is_the_users, (out / RESULTS, out / RESULTS_CSV)):
        raise OptionZooError(f"{path} is not one that we wrote. Move it, or pass another --out.")
    from option_zoo.training import benchmark

    results = benchmark.benchmark(
        folder,
        episodes=budgets,
        steps=step_budgets,
        groups=words(tasks),
        seeds=chosen_seeds or benchmark.ADAPTATION_SEEDS,
        before=None if before is None else locate(before),
        jobs=jobs,
        allow_import=allow_import,
        progress=not quiet,
    )
    card = {}
    if out.resolve() == folder.resolve():
        card = changes_to(folder, {CARD: card_of(folder, results=results).encode()})
    write_files(out, {RESULTS: results.to_json(), RESULTS_CSV: results.to_csv(), **card})
    text = f"{records(list(score_rows(results)))}\n\nWrote {out / RESULTS} and {RESULTS_CSV}."
    report(results.model_dump(mode="json"), json, text)
