"""The record of how a checkpoint came to be."""

import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import option_zoo
from option_zoo.runtime.spec.config import PhaseRecord, Provenance

from .folder import Position
from .recipe import Recipe


def current_commit() -> str | None:
    """The commit of the checkout that is running, if it is one. Changes add "-dirty"."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
            done = subprocess.run(command, cwd=root, text=True, capture_output=True, check=True)
            return done.stdout.strip()
    return None


def with_this_commit(position: Position) -> Position:
    """A run that is resumed on other code names both commits, so that neither is hidden."""
    commits = filter(None, (*position.commits, current_commit()))
    return position.replace(commits=tuple(dict.fromkeys(commits)))


@cache
def _libraries() -> dict[str, str]:
    return {name: version(name) for name in ("torch", "numpy", "gymnasium", "mujoco")}


def provenance(recipe: Recipe, position: Position) -> Provenance:
    """For the phases before `position`."""
    phases = []
    for index, phase in enumerate(recipe.phases[: position.phase]):
        rows = [row for row in position.log if row["phase"] == index]
        steps, seconds = (sum(float(row[k] or 0) for row in rows) for k in ("steps", "seconds"))
        phases.append(PhaseRecord(kind=phase.kind, steps=int(steps), seconds=round(seconds, 1)))
    return Provenance(
        algorithm=" + ".join(dict.fromkeys(phase.kind for phase in phases)),
        env=recipe.tasks.env,
        seed=recipe.seed,
        steps=sum(phase.steps for phase in phases),
        phases=tuple(phases),
        initialised_from=position.initialised_from,
        commit="+".join(position.commits) or None,
        libraries={"option-zoo": option_zoo.__version__, **_libraries()},
    )
