"""`adapt` and `evaluate`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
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
    refuse_flags,
    report,
)
from option_zoo.cli.deploy import is_controller, per_name, read_metadata
from option_zoo.envs import outside_reach
from option_zoo.spec.config import EnvRecord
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
        if known is None:
            raise option_zoo.OptionZooError("Name the environment with --env ID.")
        if reach := outside_reach(known.id, {} if kwargs else known.kwargs):
            raise option_zoo.OptionZooError(
                f"The environment on record would {reach}, which only you may ask for. Name the "
                "environment with --env ID and --env-arg."
            )
        id, kwargs = known.id, kwargs or known.kwargs
    return option_zoo.make_env(id, **{**kwargs, **extra})


@contextmanager
def _rescuing(start: "option_zoo.Policy", out: Path) -> Iterator[None]:
    """Save what an interrupted adaptation had learned, but never over an earlier result."""
    try:
        yield
    except BaseException as error:
        partial = getattr(error, "policy", None)
        if partial is not None and len(partial.history) > len(start.history):
            rescue = out.with_name(f"{out.name}-partial") if out.exists() else out
            partial.save(rescue)
            print(f"Saved the policy learned so far in {rescue}.", file=sys.stderr)
        raise


def adapt(
    source: Source,
    out: Annotated[Path, typer.Option(help="The folder to save the policy in.")],
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    episodes: Annotated[int | None, typer.Option(help="Default: the checkpoint's.")] = None,
    steps: Annotated[int | None, typer.Option(help="A budget in steps instead.")] = None,
    logs: Annotated[
        list[Path] | None, typer.Option(help="Learn from a robot's log, or a folder of them.")
    ] = None,
    seed: int = 0,
    method: Annotated[
        str | None,
        typer.Option(help="motion, planner, gradient, natural_gradient, hindsight or graph."),
    ] = None,
    max_episode_steps: MaxEpisodeSteps = None,
    quiet: Quiet = False,
    json: Json = False,
) -> None:
    """Learn a high-level policy for a task, or adapt a saved policy further."""
    check_replaceable(out, "policy")
    start = option_zoo.load_policy(source)
    if logs:
        given = {"env": env, "env-arg": env_arg, "task": task, "episodes": episodes, "steps": steps}
        refuse_flags(given, "with --logs, which needs no environment")
        policy = start.update(logs, method=method)
    else:
        with open_env(start.config.env, env, env_arg, task) as environment, _rescuing(start, out):
            policy = start.adapt(
                environment,
                episodes=episodes,
                steps=steps,
                seed=seed,
                method=method,
                max_episode_steps=max_episode_steps,
                progress=not quiet,
            )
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
    compare: Annotated[
        bool, typer.Option("--compare", help="Also score a uniform policy and each option alone.")
    ] = False,
    discount: float = 1.0,
    max_episode_steps: MaxEpisodeSteps = None,
    sensor_noise: Annotated[
        str | None, typer.Option(help="For .onnx: a standard deviation, or FIELD=STD pairs.")
    ] = None,
    action_delay: Annotated[int | None, typer.Option(help="For .onnx: in steps.")] = None,
    log: Annotated[
        Path | None, typer.Option(help="For .onnx: write a log, as a robot would.")
    ] = None,
    json: Json = False,
) -> None:
    """Score a saved policy, an exported .onnx file, or a checkpoint before any adaptation."""
    protocol: dict[str, Any] = {
        "episodes": episodes,
        "seed": seed,
        "discount": discount,
        "max_episode_steps": max_episode_steps,
    }
    if is_controller(source):
        metadata = read_metadata(source)
        refuse_flags({"compare": compare or None}, "for an exported file")
        if metadata.noise != "none":
            refuse_flags({"deterministic": deterministic or None}, "for a file that takes noise")
        names, noise = metadata.option_names, per_name("--sensor-noise", sensor_noise) or 0.0
        with open_env(metadata.simulation.env, env, env_arg, task) as environment:
            result = option_zoo.evaluate_onnx(
                source,
                environment,
                sensor_noise=noise,
                action_delay=action_delay or 0,
                log=log,
                **protocol,
            )
    else:
        given = {"sensor-noise": sensor_noise, "action-delay": action_delay, "log": log}
        refuse_flags(given, "except for an exported .onnx file")
        policy = option_zoo.load_policy(source)
        names = policy.option_names
        with open_env(policy.config.env, env, env_arg, task) as environment:
            result = policy.evaluate(
                environment, deterministic=deterministic, compare=compare, **protocol
            )
    usage = zip(names, result.option_usage, strict=True)
    durations = zip(names, result.option_durations, strict=True)
    rows = [
        ["mean return", f"{result.mean_return:.4g} (std {result.returns.std():.3g})"],
        ["option usage", ", ".join(f"{name} {share:.0%}" for name, share in usage)],
        ["option duration", ", ".join(f"{name} {steps:.1f}" for name, steps in durations)],
        ["termination rate", f"{result.termination_rate:.1%}"],
    ]
    if result.success_rate is not None:
        rows.append(["success rate", f"{result.success_rate:.0%}"])
    for name, other in result.alternatives.items():
        success = "" if other.success_rate is None else f", {other.success_rate:.0%} success"
        rows.append([name, f"return {other.mean_return:.4g}{success}"])
    rows += [["collapsed", finding] for finding in result.collapsed]
    report(result.summary(), json, columns(rows))
