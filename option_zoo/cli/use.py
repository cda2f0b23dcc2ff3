"""`adapt` and `evaluate`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import typer

import option_zoo
from option_zoo.base.paths import user_path
from option_zoo.cli.adapting import bounds_from, fields_from, method_from, reading
from option_zoo.cli.arguments import (
    ActionLimits,
    AllowImport,
    ControlPeriod,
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
from option_zoo.cli.rescue import rescuing
from option_zoo.envs import outside_reach
from option_zoo.export.metadata import Simulation
from option_zoo.rollout.introspection import task_wrappers
from option_zoo.runtime.spec.config import Config, EnvRecord
from option_zoo.storage.folder import check_replaceable


def recorded(model: Config | Simulation) -> EnvRecord | None:
    """Its environment. Formats 1 to 4 name the wrappers only as the robot's."""
    return model.env and model.env.replace(wrappers=model.env.wrappers or model.robot.wrappers)


def open_env(
    known: EnvRecord | None,
    id: str | None,
    arguments: list[str] | None,
    task: int | None,
    allowed: bool,
    **extra: Any,
) -> gym.Env[Any, Any]:
    """The environment that the flags name; with none of them, the one on record."""
    kwargs = key_values(arguments) | ({} if task is None else {"task": task})
    if id is not None:
        return option_zoo.make_env(id, **{**kwargs, **extra})
    if known is None:
        raise option_zoo.OptionZooError("Name the environment with --env ID.")
    if not allowed and (reach := outside_reach(known.id, {} if kwargs else known.kwargs)):
        raise option_zoo.OptionZooError(
            f"The environment on record would {reach}, which only you may ask for. If you "
            "trust it, pass --allow-import. Or name the environment with --env ID."
        )
    env = option_zoo.make_env(known.id, **{**(kwargs or known.kwargs), **extra})
    if lacking := Counter(known.wrappers) - Counter(task_wrappers(env)):
        env.close()
        raise option_zoo.OptionZooError(
            f"It was made in {known.id} wrapped in {', '.join(lacking)}, which is another task "
            "than the bare environment's. Name a function that makes it, with --env "
            f"MODULE:FUNCTION. For the bare one, pass --env {known.id}."
        )
    return env


def adapt(
    source: Source,
    out: Annotated[Path, typer.Option(help="The folder to save the policy in.")],
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    episodes: Annotated[int | None, typer.Option(help="Default: the method's.")] = None,
    steps: Annotated[int | None, typer.Option(help="A budget in steps instead.")] = None,
    logs: Annotated[
        list[Path] | None,
        typer.Option(help="Learn from a robot's CSV log or ROS bag, or a folder."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option("--columns", metavar="YOURS=OURS", help="A column or topic of the logs."),
    ] = None,
    reward: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Computes the logs' rewards.")
    ] = None,
    seed: int = 0,
    method: Annotated[
        str | None,
        typer.Option(
            help="general, motion, planner, graph, gradient, natural_gradient or "
            "MODULE:CLASS. Default: the checkpoint's own if it suits the task, or else general."
        ),
    ] = None,
    method_arg: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of the method.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(help="What to read, or where: NAME, NAME=KEY, NAME=0:2 or NAME=KEY\\[0:2]."),
    ] = None,
    bounds: Annotated[
        list[str] | None, typer.Option(help="The fields' range: LOW,HIGH or NAME=LOW,HIGH.")
    ] = None,
    allow_import: AllowImport = False,
    max_episode_steps: MaxEpisodeSteps = None,
    control_period: ControlPeriod = None,
    action_limits: ActionLimits = None,
    quiet: Quiet = False,
    json: Json = False,
) -> None:
    """Learn a high-level policy for a task, or adapt a saved policy further."""
    check_replaceable(out := user_path(out), "policy")
    start = option_zoo.load_policy(source)
    how = method_from(start, method, method_arg)
    if logs:
        given: dict[str, Any] = {"env": env, "env-arg": env_arg, "task": task}
        given |= {"episodes": episodes, "steps": steps, "fields": fields, "bounds": bounds}
        given |= {"control-period": control_period, "action-limits": action_limits}
        refuse_flags(given, "with --logs, which needs no environment")
        with rescuing(start, out) as done:
            done.append(policy := start.update(logs, method=how, **reading(column, reward)))
    else:
        refuse_flags({"columns": column, "reward": reward}, "without --logs")
        with (
            open_env(recorded(start.config), env, env_arg, task, allow_import) as environment,
            rescuing(start, out) as done,
        ):
            policy = start.adapt(
                environment,
                episodes=episodes,
                steps=steps,
                seed=seed,
                method=how,
                fields=fields_from(fields),
                bounds=bounds_from(bounds),
                max_episode_steps=max_episode_steps,
                control_period=control_period,
                action_limits=action_limits,
                progress=not quiet,
            )
            done.append(policy)
    facts = {"out": str(out), "method": policy.method, "history": policy.history}
    report(facts, json, f"Saved {out}.")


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
    control_period: ControlPeriod = None,
    action_limits: ActionLimits = None,
    sensor_noise: Annotated[
        str | None, typer.Option(help="For .onnx: a standard deviation, or FIELD=STD pairs.")
    ] = None,
    action_delay: Annotated[int | None, typer.Option(help="For .onnx: in steps.")] = None,
    log: Annotated[
        Path | None, typer.Option(help="For .onnx: write a new log, as a robot would.")
    ] = None,
    allow_import: AllowImport = False,
    json: Json = False,
) -> None:
    """Score a saved policy, an exported .onnx file, or a checkpoint before any adaptation."""
    protocol: dict[str, Any] = {
        "episodes": episodes,
        "seed": seed,
        "discount": discount,
        "max_episode_steps": max_episode_steps,
        "control_period": control_period,
        "action_limits": action_limits,
    }
    if is_controller(source):
        metadata = read_metadata(source)
        refuse_flags({"compare": compare or None}, "for an exported file")
        if metadata.noise != "none":
            refuse_flags({"deterministic": deterministic or None}, "for a file that takes noise")
        names, noise = metadata.option_names, per_name("--sensor-noise", sensor_noise) or 0.0
        with open_env(
            recorded(metadata.simulation), env, env_arg, task, allow_import
        ) as environment:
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
        with open_env(recorded(policy.config), env, env_arg, task, allow_import) as environment:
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
