"""`import`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import option_zoo
from option_zoo.base import OptionZooError
from option_zoo.base.paths import user_path
from option_zoo.cli.arguments import EnvArgs, EnvId, Json, Task, report
from option_zoo.cli.use import open_env
from option_zoo.imported import describe_inputs
from option_zoo.importers.description import read_description
from option_zoo.importers.skill import Skill
from option_zoo.runtime.spec.config import EnvRecord
from option_zoo.storage.folder import check_replaceable


def import_policies(
    files: Annotated[
        list[str], typer.Argument(help="ONNX files, each FILE or NAME=FILE; or one TOML file.")
    ],
    out: Annotated[Path, typer.Option(help="The folder to save the options in.")],
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    duration: Annotated[
        int | None, typer.Option(help="Steps between decisions. Default: 10.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The checkpoint's name.")] = None,
    credit: Annotated[str | None, typer.Option(help="Who made the policies.")] = None,
    license: Annotated[str | None, typer.Option(help="Their licence.")] = None,
    json: Json = False,
) -> None:
    """Turn trained policies into options, without training."""
    check_replaceable(out := user_path(out), "options")
    known, settings = None, {}
    if any(file.lower().endswith(".toml") for file in files):
        if len(files) > 1:
            raise OptionZooError("Give ONNX files, or one TOML file that names them; not both.")
        described, skills = read_description(user_path(files[0]))
        known = EnvRecord(id=described.env, kwargs=described.env_kwargs) if described.env else None
        settings = described.model_dump(
            include={"name", "description", "duration", "postures", "control_period"},
            exclude_none=True,
        )
    else:
        skills = _named(files)
    settings |= {k: v for k, v in (("name", name), ("duration", duration)) if v is not None}
    skills = {
        key: replace(each, credit=each.credit or credit, license=each.license or license)
        for key, each in skills.items()
    }
    with open_env(known, env, env_arg, task, allowed=True) as environment:
        options = option_zoo.from_policies(skills, environment, progress=False, **settings)
    options.save(out)
    records = options.config.provenance.sources
    text = f"{describe_inputs(records)}\nImported and checked {', '.join(skills)}. Saved {out}."
    reads = {each.option: [line.strip() for line in each.reads] for each in records}
    report({"out": str(out), "options": list(skills), "reads": reads}, json, text)


def _named(files: list[str]) -> dict[str, Skill]:
    skills = {}
    for file in files:
        name, equals, path = file.partition("=")
        if not equals or user_path(file).exists():
            name, path = Path(file).stem, file
        if name in skills:
            raise OptionZooError(
                f"Two options would be called {name!r}. Name them, as in walk={path}."
            )
        skills[name] = Skill(path)
    return skills
