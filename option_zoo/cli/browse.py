"""`list` and `info`."""

from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated

import typer

import option_zoo
from option_zoo.cli import ranking
from option_zoo.cli.arguments import (
    AllowImport,
    EnvArgs,
    EnvId,
    Json,
    Source,
    Task,
    columns,
    records,
    refuse_flags,
    report,
)
from option_zoo.cli.deploy import describe_controller, is_controller, read_metadata
from option_zoo.cli.use import open_env, recorded
from option_zoo.rollout.columns import described_runs
from option_zoo.runtime.spec.config import Config
from option_zoo.storage.card import describe_parts, score_rows
from option_zoo.storage.folder import read_config
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import list_models, locate, postures_of


def list_checkpoints(
    pattern: Annotated[str, typer.Argument(help="A shell-style pattern.")] = "*",
    hub: Annotated[bool, typer.Option("--hub", help="Search the Hugging Face Hub.")] = False,
    json: Json = False,
) -> None:
    """List the checkpoints in the zoo, or the repos on the Hub that carry our tag."""
    if hub:
        from option_zoo.storage.hub import list_repos

        found = [
            f"hf://{repo}" for repo in list_repos() if fnmatchcase(repo.lower(), pattern.lower())
        ]
        report([{"source": each} for each in found], json, "\n".join(found) or "No repo matches.")
        return
    configs = [read_config(locate(name)) for name in list_models(pattern)]
    data = [config.model_dump(include={"name", "version", "description"}) for config in configs]
    rows = [[config.name, f"v{config.version}", config.description] for config in configs]
    report(data, json, columns(rows) or f"No checkpoint matches {pattern!r}.")


def skill_rows(config: Config) -> list[list[str]]:
    if (skills := config.skills) is None:
        return []
    speeds = zip(
        config.architecture.option_names,
        skills.velocities(config.robot.control_period),
        strict=True,
    )
    return [["skill model", skills.describe()], *([f"  {name}", text] for name, text in speeds)]


def info(
    source: Source,
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    steps: Annotated[
        int, typer.Option(help="The most steps in which to rank the inputs. 0 runs no environment.")
    ] = ranking.STEPS,
    allow_import: AllowImport = False,
    json: Json = False,
) -> None:
    """Describe a checkpoint, a saved policy or an .onnx file, and rank a policy's inputs."""
    if is_controller(source):
        refuse_flags({"env": env, "env-arg": env_arg, "task": task}, "for an exported file")
        metadata = read_metadata(source)
        report(metadata.model_dump(mode="json"), json, describe_controller(metadata))
        return
    folder = locate(source)
    policy = option_zoo.load_policy(folder)
    config = read_config(folder)
    layout, origin, results = config.architecture, config.provenance, read_results(folder, config)
    fields = layout.observation.fields
    usual = f"{config.adaptation.method}, {config.adaptation.episodes} episodes"
    rows = [
        [config.kind, f"{config.name}@v{config.version}  {config.description}"],
        ["option names", ", ".join(layout.option_names)],
        ["fields", ", ".join(f"{name} ({field.size})" for name, field in fields.items())],
        *(
            [f"  {name}", text]
            for name, x in described_runs(config).items()
            if (text := x.describe())
        ),
        ["actions", f"{layout.action}: {', '.join(config.robot.actuators)}"],
        ["control period", f"{p:g} s" if (p := config.robot.control_period) else "unknown"],
        *([name.lower(), f"{kind} on {reads}"] for name, kind, reads in describe_parts(layout)),
        *([f"posture {name}", x.describe()] for name, x in postures_of(config).items()),
        *skill_rows(config),
        ["adapts by", config.method or usual],
        ["trained by", f"{origin.algorithm} on {origin.env}, {origin.steps:,} steps"],
        *([x.option, f"{x.origin}; licence: {x.license or 'not stated'}"] for x in origin.sources),
        *(["adapted for", f"{row.episodes} episodes"] for row in config.history[-1:]),
        ["sha256", config.weights_sha256],
    ]
    scores = f"\n\n{records(list(score_rows(results)))}" if results else ""
    data = config.model_dump(mode="json")
    data["results"] = results and results.model_dump(mode="json", exclude={"runs"})
    named = env is not None or bool(env_arg) or task is not None or allow_import
    make = partial(open_env, recorded(config), env, env_arg, task, allow_import)
    ranked = ranking.rank(policy, make, named, steps)
    data["influence"] = ranked._asdict()
    report(data, json, f"{columns(rows)}\n\n{ranked.describe()}{scores}")
