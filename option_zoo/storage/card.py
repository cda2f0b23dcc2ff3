"""Model cards, generated from a checkpoint's config, recipe and results."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from option_zoo.base import Schema, parse
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.config import Config
from option_zoo.storage.folder import RECIPE, read_config
from option_zoo.storage.markdown import bullets, code, table, text
from option_zoo.storage.parsing import read_toml
from option_zoo.storage.results import Origin, Outcome, Results, Run, Score, read_results

LIBRARY = "option-zoo"
# The Hub takes a licence by its own identifier. Any that is not listed here goes as "other".
_LICENCES = re.compile(
    r"mit|isc|zlib|unlicense|apache-2\.0|mpl-2\.0|bsd(-[23]-clause)?|cc0-1\.0|gpl(-[23]\.0)?"
    r"|cc-by(-nc)?(-sa|-nd)?-4\.0|lgpl(-2\.1|-3\.0)?|agpl-3\.0|openrail|other|unknown"
)


class CardText(Schema):
    """The parts of a card that only its author can write: the `[card]` table of a recipe."""

    license: str | None = None
    options: tuple[str, ...] = ()
    training: tuple[str, ...] = ()
    departures: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()


def card_of(folder: Path, source: str | None = None, results: Results | None = None) -> str:
    """The card for the files in a folder. `source` is what its example passes to `load`."""
    config = read_config(folder)
    recipe = read_toml(folder / RECIPE) if (folder / RECIPE).is_file() else {}
    return render_card(config, recipe, results or read_results(folder, config), source)


def render_card(
    config: Config, recipe: Mapping[str, Any], results: Results | None, source: str | None = None
) -> str:
    words = parse(CardText, recipe.get("card", {}), "The recipe's [card]")
    sections = {
        "Usage": code(_example(config, recipe, source or config.name, results), "python"),
        "Options": _options(config, words, results),
        "Does the choice of option matter?": _alternatives(results),
        "Networks": _networks(config),
        "Scores": scores_section(config, results),
        "Sources": _sources(config),
        "Training": _training(config, words),
        "Departures from the paper": bullets(words.departures),
        "Limits": bullets(words.limits),
    }
    parts = [
        f"---\n{yaml.safe_dump(_metadata(config, words, results), sort_keys=False)}---",
        f"# {text(config.name)}",
        text(f"Version {config.version}. {config.description}"),
        *(f"## {title}\n\n{body}" for title, body in sections.items() if body),
    ]
    return "\n\n".join(parts) + "\n"


def _metadata(config: Config, words: CardText, results: Results | None) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "library_name": LIBRARY,
        "pipeline_tag": "reinforcement-learning",
        "tags": [LIBRARY, "hierarchical-reinforcement-learning", config.kind],
    }
    if licence := re.sub(
        r"[^a-z0-9.]+", "-", (words.license or config.provenance.license or "").lower()
    ).strip("-"):
        known = _LICENCES.fullmatch(licence)
        metadata |= {"license": licence} if known else {"license": "other", "license_name": licence}
    if results and results.scores:
        dataset = results.protocol.env
        if not re.fullmatch(r"([\w-]+/)?[\w.-]+", dataset, re.ASCII):  # The Hub's rule.
            dataset = re.sub(r"[^\w.-]", "-", dataset, flags=re.ASCII)
        entries = [
            {
                "task": {"type": "reinforcement-learning"},
                "dataset": {"name": score.group, "type": dataset},
                "metrics": [
                    {
                        "type": f"mean_return_after_{score.episodes}_{results.protocol.unit}",
                        "value": float(f"{score.mean:.4g}"),
                    }
                ],
            }
            for score in results.scores
        ]
        metadata["model-index"] = [{"name": config.name, "results": entries}]
    return metadata


def _best_as_it_is(results: Results | None) -> bool:
    """Whether it was scored unadapted, and adapting did no better on any task."""
    scores = results.scores if results else ()
    start = {score.group: score.mean for score in scores if score.episodes == 0}
    return bool(start) and all(x.group in start and x.mean <= start[x.group] for x in scores)


def _example(
    config: Config, recipe: Mapping[str, Any], source: str, results: Results | None
) -> str:
    tasks = recipe.get("tasks", {})
    lines = ["import option_zoo", ""]
    if config.kind == "policy":
        lines += [f"policy = option_zoo.load_policy({source!r})", "print(policy.history[-1:])"]
        return "\n".join(lines)
    env, task = config.provenance.env, dict((tasks.get("test") or tasks.get("train") or [{}])[0])
    if not tasks and config.provenance.sources:
        env, task = (config.env.id, config.env.kwargs) if config.env else ("YourEnv-v0", {})
    elif "id" in task and ":" not in env:
        env = task.pop("id")
    else:
        task = {**tasks.get("env_kwargs", {}), **task}
    arguments = [
        f"{k}={v!r}" if k.isidentifier() else f"**{{{k!r}: {v!r}}}" for k, v in task.items()
    ]
    module, _, function = str(env).partition(":")
    if all(name.isidentifier() for name in (*module.split("."), function)):
        lines.insert(1, f"from {module} import {function}  # The author's own module.")
    else:
        function, arguments = "option_zoo.make_env", [repr(env), *arguments]
    limit = tasks.get("max_episode_steps")
    extra = f", max_episode_steps={limit!r}" if limit else ""
    making = f"load({source!r}).adapt(env{extra})"
    if _best_as_it_is(results):
        making = f"load_policy({source!r})"
    lines += [
        f"env = {function}({', '.join(arguments)})",
        f"policy = option_zoo.{making}",
        f"print(policy.evaluate(env{extra}).mean_return)",
    ]
    return "\n".join(lines)


def _options(config: Config, words: CardText, results: Results | None) -> str:
    names = config.architecture.option_names
    columns = {"Option": list(names)}
    if len(words.options) == len(names):
        columns["What it does"] = list(words.options)
    if config.skills:
        columns["Skill model"] = config.skills.velocities(config.robot.control_period)
    ending = ""
    if results and results.runs:
        first = results.runs[0].group
        most = max(run.episodes for run in results.runs if run.group == first)
        runs = [run for run in results.runs if run.episodes == most]
        if most == 0:  # The checkpoint's own policy, on the task that it was trained for.
            runs = [run for run in runs if run.group == first]
        usage = zip(*(run.option_usage for run in runs), strict=True)
        columns["Share of steps"] = [f"{fmean(shares):.0%}" for shares in usage]
        if all(run.option_durations for run in runs):
            durations = zip(*(run.option_durations for run in runs), strict=True)
            columns["Mean duration (steps)"] = [f"{fmean(steps):.1f}" for steps in durations]
        rate, unit = fmean(run.termination_rate for run in runs), results.protocol.unit
        when = f"After adapting for {most} {unit}" if most else "Without adaptation"
        ending = f"\n\n{when}, the active option terminates on {rate:.1%} of steps."
        findings = (f"On a task in {r.group!r}, {each}." for r in runs for each in r.collapsed)
        if listed := bullets(dict.fromkeys(findings)):
            ending += "\n\nThere are signs of option collapse, which means that the policy does not"
            ending += f" need all of its options (numbered here from 0) on a task:\n\n{listed}"
    return table(list(columns), zip(*columns.values(), strict=True)) + ending


def _alternatives(results: Results | None) -> str:
    runs = [run for run in results.runs if run.alternatives] if results else []
    if not runs:
        return ""

    def cell(outcome: Outcome | Run) -> str:
        success = "" if outcome.success_rate is None else f" ({outcome.success_rate:.0%})"
        return f"{outcome.mean_return:.4g}{success}"

    rows = [["learned", *map(cell, runs)]]
    rows += [
        [name, *(cell(run.alternatives[name]) for run in runs)] for name in runs[0].alternatives
    ]
    note = "Each cell is the mean return (and success rate) at the smallest adaptation budget."
    return f"{table(['High-level policy', *(run.group for run in runs)], rows)}\n\n{note}"


def describe_parts(layout: Architecture) -> list[tuple[str, str, str]]:
    """Each part's name, what kind of network it is, and what it reads."""
    networks = {
        "Sub-policies": layout.sub_policy,
        "Terminations": None if layout.termination.duration else layout.termination.network,
        "High-level policy": layout.high_level,
    }
    rows = [
        (name, network.describe(), "; ".join(each.describe() for each in network.inputs))
        if network
        else (name, f"every {layout.termination.duration} steps", "nothing")
        for name, network in networks.items()
    ]
    return rows + layout.chooser.describe()


def _networks(config: Config) -> str:
    layout, period = config.architecture, config.robot.control_period
    pace, method = f", one every {period:g} s" if period else "", config.adaptation.method
    budget = "" if method == "general" else f", for {config.adaptation.episodes} episodes"
    facts = (
        f"An observation has {layout.observation.size} values. Actions are in {layout.action}{pace}"
        f". The default adaptation is {method!r}{budget}."
    )
    return f"{table(['Part', 'Network', 'Inputs'], describe_parts(layout))}\n\n{text(facts)}"


def _evaluated_once(score: Score) -> bool:
    return score.episodes == 0 and not score.std  # With no adaptation, seeds share one evaluation.


def format_score(score: Score) -> str:
    digits = 0 if abs(score.mean) >= 100 else 3
    spread = "" if score.std is None or _evaluated_once(score) else f" ± {score.std:.{digits}f}"
    return f"{score.mean:.{digits}f}{spread}"


def score_rows(results: Results) -> Iterator[dict[str, str]]:
    before = {(s.group, s.episodes): s for s in results.before.scores} if results.before else {}
    for score in results.scores:
        row = {"Tasks": score.group, results.protocol.unit.title(): str(score.episodes)}
        row["Return"] = format_score(score)
        if rates := score.success_per_seed[: 1 if _evaluated_once(score) else None]:
            row["Success rate by seed"] = ", ".join(f"{x:.1%}" for x in rates)
        if score.share_of_ceiling is not None:
            shares = f"{score.share_of_ceiling:.0%} ({score.least_share_of_ceiling:.0%})"
            row["Share of maximum return (worst task)"] = shares
        if results.before:
            earlier, phases = before.get((score.group, score.episodes)), results.before.algorithm
            heading = "Comparison run" if "+" in phases else f"After {phases} only"
            row[heading] = format_score(earlier) if earlier else ""
        yield row


def scores_section(config: Config, results: Results | None) -> str:
    if results is None:
        if config.kind == "policy":
            return ""
        return "These weights have not been scored. `option-zoo benchmark` does that."
    rows, protocol = list(score_rows(results)), results.protocol
    header = list(dict.fromkeys(key for row in rows for key in row))
    method = (
        f"The policy adapts to each task for the given number of {protocol.unit}. It is then "
        f"evaluated on {protocol.evaluation_episodes} new episodes (seeds from "
        f"{protocol.first_evaluation_seed}), with "
        f"{'deterministic' if protocol.deterministic else 'sampled'} actions and a discount of "
        f"{protocol.discount:g}. Any ± is the standard deviation over the adaptation seeds "
        f"({', '.join(map(str, protocol.adaptation_seeds))})."
    )
    if results.origin:
        method += f" {_measured(results.origin)}"
    return f"{table(header, ([row.get(k, '') for k in header] for row in rows))}\n\n{text(method)}"


def _measured(origin: Origin) -> str:
    if origin.release:
        return f"These scores are those of {origin.release}, commit {origin.commit}."
    where = f" ({origin.hardware})" if origin.hardware else ""
    return f"These scores were measured at commit {origin.commit}{where}."


def _sources(config: Config) -> str:
    rows = [
        (
            x.option,
            x.origin,
            x.credit or "not stated",
            x.license or "not stated",
            (x.sha256 or "")[:12],
        )
        for x in config.provenance.sources
    ]
    note = "These weights were trained elsewhere, and each keeps the licence of its source."
    if not all(each.license for each in config.provenance.sources):
        note += " Where none is stated, ask its author before you share or use it."
    header = ["Option", "Source", "Credit", "Licence", "SHA-256"]
    return f"{table(header, rows)}\n\n{note}" if rows else ""


def _training(config: Config, words: CardText) -> str:
    origin = config.provenance
    rows = [
        (phase.kind, f"{phase.steps:,}", f"{phase.seconds / 60:.1f}") for phase in origin.phases
    ]
    facts = f"Trained on {origin.env} with seed {origin.seed}"
    facts += f", starting from {origin.initialised_from}" if origin.initialised_from else ""
    facts += f", at commit {origin.commit}." if origin.commit else "."
    if origin.sources and not origin.phases:
        facts = "The options were imported, and not trained here."
    if config.history:
        last = config.history[-1]
        facts += f" Then adapted to one task for {last.episodes} episodes ({last.steps:,} steps)."
    phases = table(["Phase", "Steps", "Minutes"], rows) if rows else ""
    parts = [text(facts), phases, bullets(words.training)]
    return "\n\n".join(filter(None, parts))
