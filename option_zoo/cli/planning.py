"""`survey` and `plan`."""

from pathlib import Path
from typing import Annotated

import typer

import option_zoo
from option_zoo.base.paths import user_path
from option_zoo.cli.adapting import bounds_from, reward_from
from option_zoo.cli.arguments import (
    ActionLimits,
    AllowImport,
    EnvArgs,
    EnvId,
    Json,
    Source,
    Task,
    columns,
    report,
)
from option_zoo.cli.browse import skill_rows
from option_zoo.cli.use import open_env, recorded
from option_zoo.planning.survey import STEPS
from option_zoo.storage.folder import check_replaceable


def survey(
    source: Source,
    out: Annotated[Path, typer.Option(help="The folder to save the options in.")],
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    steps: int = STEPS,
    hold: Annotated[
        int | None, typer.Option(help="The steps of a decision. Default: those of 0.24 s.")
    ] = None,
    seed: int = 0,
    allow_import: AllowImport = False,
    action_limits: ActionLimits = None,
    json: Json = False,
) -> None:
    """Measure how each option moves the robot, and save the options with that skill model."""
    check_replaceable(out := user_path(out), "options")
    options = option_zoo.load(source)
    with open_env(recorded(options.config), env, env_arg, task, allow_import) as environment:
        options = options.survey(
            environment, steps=steps, hold=hold, seed=seed, action_limits=action_limits
        )
    options.save(out)
    facts = {"out": str(out), **options.config.model_dump(mode="json", include={"skills"})}
    report(facts, json, f"{columns(skill_rows(options.config))}\nSaved {out}.")


def plan(
    source: Source,
    out: Annotated[Path, typer.Option(help="The folder to save the policy in.")],
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    walls: Annotated[Path | None, typer.Option(help="The YAML file of a ROS map.")] = None,
    rays: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The angles of `ranges`, in radians.")
    ] = None,
    clearance: Annotated[
        float | None, typer.Option(help="The distance to keep from either. Default: the radius.")
    ] = None,
    reward: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="What to earn, if not the goal.")
    ] = None,
    bounds: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The positions that the reward is for.")
    ] = None,
    seed: int = 0,
    allow_import: AllowImport = False,
    action_limits: ActionLimits = None,
    json: Json = False,
) -> None:
    """Work out a policy from the skill model, with no step of the robot."""
    check_replaceable(out := user_path(out), "policy")
    options = option_zoo.load(source)
    with open_env(recorded(options.config), env, env_arg, task, allow_import) as environment:
        policy = options.plan(
            environment,
            walls=walls,
            rays=None if rays is None else rays.strip("[]() ").split(","),
            clearance=clearance,
            reward=reward_from(reward),
            bounds=bounds_from([bounds] if bounds else None),
            seed=seed,
            action_limits=action_limits,
            progress=not json,
        )
    policy.save(out)
    report({"out": str(out)}, json, f"Saved {out}.")
