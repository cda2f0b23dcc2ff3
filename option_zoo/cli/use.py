"""`adapt` and `evaluate`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import typer

import option_zoo
from option_zoo.cli.arguments import (
    EnvArgs,
    EnvId,
    Json,
    MaxEpisodeSteps,
    Quiet,
    Source,
    Task,
    columns,
    key_values,
    report,
)
from option_zoo.storage.config import EnvRecord
from option_zoo.storage.folder import check_replaceable


def open_env(
    known: EnvRecord | None,
    id: str | None,
    arguments: list[str] | None,
    task: int | None,
    **extra: Any,
) -> gym.Env[Any, Any]:
    """The environment that the flags name; with none of them, the one on record."""
    kwargs = key_values(arguments) | ({} if task is None else {"task": task})
    if id is None:
        # An id with a module in it would be imported, which only the user may ask for.
        if known is None or ":" in known.id:
            raise option_zoo.OptionZooError("Name the environment with --env ID.")
        id, kwargs = known.id, kwargs or known.kwargs
    return option_zoo.make_env(id, **{**kwargs, **extra})


def adapt(
    source: Source,
    out: Annotated[Path, typer.Option(help="The folder to save the policy in.")],
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    episodes: Annotated[int | None, typer.Option(help="Default: the checkpoint's.")] = None,
    steps: Annotated[int | None, typer.Option(help="A budget in steps instead.")] = None,
    seed: int = 0,
    method: Annotated[str | None, typer.Option(help="gradient or natural_gradient.")] = None,
    max_episode_steps: MaxEpisodeSteps = None,
    quiet: Quiet = False,
    json: Json = False,
) -> None:
    """Learn a high-level policy for a task, or adapt a saved policy further."""
    check_replaceable(out, "policy")
    start = option_zoo.load_policy(source)
    with open_env(start.config.env, env, env_arg, task) as environment:
        try:
            policy = start.adapt(
                environment,
                episodes=episodes,
                steps=steps,
                seed=seed,
                method=method,
                max_episode_steps=max_episode_steps,
                progress=not quiet,
            )
        except BaseException as error:
            partial = getattr(error, "policy", None)
            if partial is not None and len(partial.history) > len(start.history):
                rescue = out.with_name(f"{out.name}-partial") if out.exists() else out
                partial.save(rescue)
                print(f"Saved the policy learned so far in {rescue}.", file=sys.stderr)
            raise
    policy.save(out)
    returns = [row["mean_return"] for row in policy.history if row["mean_return"] is not None]
    change = f" The return went from {returns[0]:.4g} to {returns[-1]:.4g}." if returns else ""
    report({"out": str(out), "history": policy.history}, json, f"Saved {out}.{change}")


def evaluate(
    source: Source,
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    episodes: int = 10,
    seed: int = 0,
    deterministic: Annotated[bool, typer.Option("--deterministic", help="Do not sample.")] = False,
    discount: float = 1.0,
    max_episode_steps: MaxEpisodeSteps = None,
    json: Json = False,
) -> None:
    """Score a saved policy, or a checkpoint before any adaptation."""
    policy = option_zoo.load_policy(source)
    with open_env(policy.config.env, env, env_arg, task) as environment:
        result = policy.evaluate(
            environment,
            episodes=episodes,
            seed=seed,
            deterministic=deterministic,
            discount=discount,
            max_episode_steps=max_episode_steps,
        )
    usage = zip(policy.option_names, result.option_usage, strict=True)
    rows = [
        ["mean return", f"{result.mean_return:.4g} (std {result.returns.std():.3g})"],
        ["option usage", ", ".join(f"{name} {share:.0%}" for name, share in usage)],
        ["termination rate", f"{result.termination_rate:.1%}"],
    ]
    if result.success_rate is not None:
        rows.append(["success rate", f"{result.success_rate:.0%}"])
    report(result.summary(), json, columns(rows))
