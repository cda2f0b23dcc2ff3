"""`plot` and `play`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

import option_zoo
from option_zoo.cli.arguments import (
    ActionLimits,
    AllowImport,
    ControlPeriod,
    EnvArgs,
    EnvId,
    Json,
    MaxEpisodeSteps,
    Source,
    Task,
    report,
)
from option_zoo.cli.use import open_env, recorded
from option_zoo.rollout.fitting import Accepted


def plot(
    kind: Annotated[
        Literal["adaptation", "training", "paths", "choices", "skills", "terminations", "arrows"],
        typer.Argument(help="What to draw.", case_sensitive=False),
    ],
    sources: Annotated[
        list[str], typer.Argument(help="Checkpoints or policies; for training, run folders.")
    ],
    out: Annotated[Path, typer.Option(help="A .png or .pdf file.")],
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    episodes: int = 5,
    seed: int = 0,
    max_episode_steps: MaxEpisodeSteps = None,
    control_period: ControlPeriod = None,
    action_limits: ActionLimits = None,
    field: Annotated[str | None, typer.Option(help="The field to draw as the position.")] = None,
    allow_import: AllowImport = False,
    json: Json = False,
) -> None:
    """Draw learning curves, or what a policy and its options do."""
    from option_zoo.pictures import curves, figures

    figures.check_output(out, (".png", ".pdf"))
    if kind in ("adaptation", "training"):
        figure = getattr(curves, kind)(sources)
    elif len(sources) > 1:
        raise option_zoo.OptionZooError(f"{kind} draws one checkpoint or policy at a time.")
    else:
        from option_zoo.pictures.behaviour import Behaviour

        policy = option_zoo.load_policy(sources[0])
        with open_env(recorded(policy.config), env, env_arg, task, allow_import) as environment:
            behaviour = Behaviour(
                policy,
                environment,
                episodes,
                seed,
                max_episode_steps,
                field,
                Accepted(control_period, action_limits),
            )
            figure = getattr(behaviour, kind)()
    figures.save(figure, out)
    report({"out": str(out)}, json, f"Wrote {out}.")


def play(
    source: Source,
    out: Annotated[Path | None, typer.Option(help="An .mp4 or .gif. Default: a window.")] = None,
    option: Annotated[
        str | None, typer.Option(help="Run this one alone: a number or name.")
    ] = None,
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    episodes: int = 1,
    seed: int = 0,
    deterministic: Annotated[bool, typer.Option("--deterministic", help="Do not sample.")] = False,
    max_episode_steps: MaxEpisodeSteps = None,
    control_period: ControlPeriod = None,
    action_limits: ActionLimits = None,
    speed: Annotated[float, typer.Option(help="As a multiple of real time.")] = 1.0,
    width: Annotated[int, typer.Option(help="In pixels.")] = 480,
    allow_import: AllowImport = False,
    json: Json = False,
) -> None:
    """Watch a policy or one of its options, with the active option shown."""
    from option_zoo.envs.rendering import has_display
    from option_zoo.pictures import video

    policy = option_zoo.load_policy(source)
    if out is None and not has_display():
        out = Path(f"{policy.config.name}.mp4")
        if out.exists():
            raise option_zoo.OptionZooError(f"There is no display, and {out} exists. Pass --out.")
        print(f"There is no display, so the video goes to {out}.", file=sys.stderr)
    environment = open_env(
        recorded(policy.config), env, env_arg, task, allow_import, render_mode="rgb_array"
    )
    with environment, suppress(video.WindowClosed):
        result = video.play(
            policy,
            environment,
            out,
            option=option,
            episodes=episodes,
            seed=seed,
            deterministic=deterministic,
            max_episode_steps=max_episode_steps,
            speed=speed,
            width=width,
            accepted=Accepted(control_period, action_limits),
        )
        text = f"Mean return {result.mean_return:.4g}." + (f" Wrote {out}." if out else "")
        report({"out": out and str(out), **result.summary()}, json, text)
