"""The manual's tables of scores. Each fills the region `<!-- table: NAME -->…<!-- end -->`."""

import json
import re
from itertools import groupby
from operator import itemgetter
from statistics import fmean, stdev

import jobs_for_adapting
import moc_her_table
import numpy as np
import saved as famp_study
import scoring
from jobs import ROOT
from owners_skills import SIDES
from protocol import AIMS

from option_zoo.storage.atomic import write_file
from option_zoo.storage.card import format_score
from option_zoo.storage.catalogue import generated_files
from option_zoo.storage.folder import read_config
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import locate

REGION = re.compile(r"(<!-- table: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
# A checkpoint, a group of its tasks, a budget, and what the README calls the group.
HEADLINES = [
    ("go2-famp-11opt", "U", 5000, "A U-shaped maze"),
    ("go2-famp-11opt", "maze", 15_000, "A 6 × 6 maze"),
    ("antmaze-v5-famp-4opt", "UMaze", 5000, "`AntMaze_UMaze-v5`"),
    ("antmaze-v5-famp-4opt", "Large", 20_000, "`AntMaze_Large-v5`"),
    ("antmaze-famp-3opt", "tasks 9-12", 8, "Four unseen mazes"),
    ("taxi-famp-4opt", "test", 10, "Twelve unseen trips"),
    ("fetchblocks-mocher-6opt", "stack", 50_000, "Stacking two blocks"),
    ("fetchreach-mocher-2opt", "stock", 0, "`FetchReach-v4`"),
    ("fetchpush-mocher-3opt", "stock", 0, "`FetchPush-v4`"),
    ("fetchpickandplace-mocher-3opt", "stock", 0, "`FetchPickAndPlace-v4`"),
]
TASKS = {
    "forward": "Run east",
    "circle": "Run round a circle",
    "goal_dense": "Reach a goal, paid by distance",
    "goal_sparse": "Reach a goal, paid only there",
    "flee": "Escape a hunter",
    "patrol": "Visit four posts in turn",
    "zone": "Go round unseen lava",
    "gather": "Collect food and avoid bombs",
    "push": "Push a crate to a goal",
    "follow": "Keep near a leader",
    "courier": "Carry parcels",
    "lane": "Run in the signalled lane",
    "lamps": "Go to the lit lamp",
    "guard": "Stay between a gate and an intruder",
    "pond": "Reach a goal past a pond",
    "intercept": "Catch rolling balls",
    "shifts": "Go to work, and home by the clock",
    "tether": "Graze at the end of a rope",
}
JOBS = {
    "dock": "Docking",
    "dock, far origin": "The same, 50 m from the origin",
    "patrol": "Patrolling a square",
    "patrol, far origin": "The same, 50 m from the origin",
    "avoid": "Passing four posts",
    "thicket": "Passing seven thin posts",
}
CONDITIONS = {
    "plain": "Undisturbed",
    "together": "40 ms of delay, 3 kg, 3 cm bumps and 1 m/s pushes",
    "push2": "2 m/s pushes",
}
# These files take hours to make again. Whoever does so names the new commit here.
RECORDED_BY = {"any-task.csv": "432ad31", "famp-study.csv": "22db187", "moc-her.csv": "9d48f9b"}
RECORDED_BY["go2-seeds.json"] = "09f30bb"


def table(header, rows, caption):
    lines = [header, ["---"] * len(header), *rows]
    body = "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
    body = re.sub(r"(?<=[ (])-(?=\d)", "−", body)
    return f"{body}\n\n{caption}\n"


def spread(values, digits):
    return f"{fmean(values):.{digits}f} ± {stdev(values):.{digits}f}"


def read(name):
    return json.loads((ROOT / f"benchmarks/results/{name}.json").read_bytes())


def measured(name, results):
    origin = results["origin"]
    where = f"commit {origin['commit']} ({origin['hardware']})"
    return f"`make results ONLY={name}` measured this at {where}."


def recorded(file):
    return f"This is a record of training runs, as of commit {RECORDED_BY[file]}."


def _card_score(name, group, budget):
    results = read_results(folder := locate(name), read_config(folder))
    (score,) = (x for x in results.scores if (x.group, x.episodes) == (group, budget))
    return results, score


def headlines():
    rows, commits = [], []
    for name, group, budget, tasks in HEADLINES:
        results, score = _card_score(name, group, budget)
        figures = []
        if score.success_per_seed:
            figures.append(f"{fmean(score.success_per_seed):.1%} success")
        if results.protocol.unit == "episodes" and budget:
            figures.append(f"return {format_score(score)}")
        spent = f"{budget:,} {results.protocol.unit}" if budget else "None"
        rows.append([f"`{name}`", tasks, spent, ", ".join(figures)])
        commits.append(results.origin.commit)
    at = list(dict.fromkeys(commits))
    caption = f"Measured at commit{'s' * (len(at) > 1)} {', '.join(at)}."
    return table(["Checkpoint", "Task", "Adaptation", "Score"], rows, caption)


def any_task():
    results, rows = read("any-task"), []
    for task, aim in TASKS.items():
        default, general = (
            [run for run in results["runs"] if (run["task"], run["named"]) == (task, named)]
            for named in (None, "general")
        )
        chosen = ", ".join(f"`{name}`" for name in dict.fromkeys(run["method"] for run in default))
        default_score, general_score = (
            spread([scoring.score(run["mean_return"], task) for run in runs], 2)
            for runs in (default, general)
        )
        seconds = f"{max(run['seconds'] for run in default):.0f} s"
        rows.append([f"`{task}`", aim, default_score, chosen, seconds, general_score])
    header = ["Task", "Aim", "Score", "Chosen method", "Longest run", "`general` alone"]
    return table(header, rows, measured("any-task", results))


def rivals():
    results, rows = read("rivals"), []
    for case, runs in groupby(results["runs"], itemgetter("checkpoint", "group", "budget")):
        name, group, budget = case
        card, score = _card_score(*case)
        digits = 2 if score.success_per_seed else 0
        own = f"`{read_config(locate(name)).adaptation.method}`: {spread(score.per_seed, digits)}"
        model = spread([run["mean_return"] for run in runs], digits)
        rows.append([f"`{name}`", group, f"{budget:,} {card.protocol.unit}", model, own])
    header = ["Checkpoint", "Tasks", "Budget", "`model`", "Its own method"]
    return table(header, rows, measured("rivals", results))


def _job_cell(results, job, way):
    runs = (run for run in results["runs"] if (run["job"], run["way"]) == (job, way))
    return ", ".join(
        f"{run['successes']} ({run['seconds']:.1f} s)" if run["seconds"] else "0" for run in runs
    )


def owners_jobs():
    results, rows = read("go2-jobs"), []
    for job, label in JOBS.items():
        cells = (_job_cell(results, job, way) for way in ("adapt", "plan", "rules"))
        rows.append([label, f"{jobs_for_adapting.JOBS[job][1]:,}", *cells])
    runs = results["runs"]
    crabbing = max(x["crabbing"] for x in runs if "patrol" in x["job"] and x["way"] != "rules")
    planning, adapting = (
        max(x["processor_seconds"] for x in runs if (x["job"], x["way"]) == ("avoid", way))
        for way in ("plan", "adapt")
    )
    caption = (
        f"A patrol goes sideways or backward for {crabbing:.1%} of its way at most. For the posts, "
        f"planning took up to {planning:.0f} s and adapting up to {adapting:.0f} s. "
    )
    header = ["Job", "Steps", "`adapt`", "`plan`", "Rules by hand"]
    return table(header, rows, caption + measured("go2-jobs", results))


def without_famp():
    results = read("go2-jobs")
    rows = [
        [label, *(_job_cell(results, "avoid", way + suffix) for way in ("start", "adapt"))]
        for label, suffix in (("With FAMP", ""), ("Without", " without FAMP"))
    ]
    header = ["Passing posts", "With no step", "After 30,000 steps"]
    return table(header, rows, measured("go2-jobs", results))


def gaits():
    results, rows = read("go2-gaits"), []
    for run in (run for run in results["runs"] if run["trial"] in CONDITIONS):
        along = (np.array(run["velocities"]) * np.sign(AIMS)).sum(1)[1:]
        speeds = (f"{first:.2f}, {second:.2f}" for first, second in along.reshape(3, 2))
        rows.append([CONDITIONS[run["trial"]], *speeds, run["falls"]])
    header = ["Condition", "Forward, backward", "Left, right", "Turning", "Falls"]
    return table(header, rows, measured("go2-gaits", results))


def _counts(run, *names):
    return f"{', '.join(str(run[name]) for name in names)} of {run['seeds']}"


def _command_cells(run):
    def errors(suffix):
        speed, turning = (run[f"{name}_error{suffix}"] for name in ("speed", "turning"))
        return f"{speed:.3f} m/s, {turning:.3f} rad/s"

    return {
        "Error of the mean velocity under a command": errors(""),
        "Mean error at each step": errors("_by_step"),
        "Drift under a command of zero": f"{1000 * run['drift']:.0f} mm/s",
        "Falls under those commands": _counts(run, "falls"),
    }


SKILL_CELLS = {
    "commands": _command_cells,
    "getting up": lambda run: {
        "Gets up from its back, left, right and belly": _counts(run | run["risen"], *SIDES),
        "Median time to stand still": f"{run['seconds']:.1f} s",
        "A joint passes its rated speed": f"{run['too_fast']} of {len(SIDES) * run['seeds']}",
    },
    "knocked over": lambda run: {
        "Reaches its goal once knocked over": f"{run['reached']} of {run['toppled']}"
    },
    "terrain": lambda run: {
        "Crosses a kerb of 6 cm, up and down": _counts(run, "kerb up", "kerb down"),
        "Takes a slope of 15°, up and down": _counts(run, "slope up", "slope down"),
    },
}


def _skill_cells(runs):
    parts = (SKILL_CELLS[run["trial"]](run) for run in runs if run["trial"] in SKILL_CELLS)
    return {name: cell for part in parts for name, cell in part.items()}


def skills():
    results = read("go2-gaits")
    cells = _skill_cells(results["runs"])
    return table(["Trial", "Result"], cells.items(), measured("go2-gaits", results))


def training_seeds():
    results, columns = read("go2-seeds"), {}
    label = f"Falls in {results['protocol']['evaluation_episodes']}, under each condition above"
    for seed, runs in results["runs"].items():
        falls = ", ".join(str(run["falls"]) for run in runs if run["trial"] in CONDITIONS)
        columns[f"Seed {seed}"] = _skill_cells(runs) | {label: falls}
    names = next(iter(columns.values()))
    rows = [[name, *(each[name] for each in columns.values())] for name in names]
    return table(["Trial", *columns], rows, recorded("go2-seeds.json"))


def plans():
    results, rows = read("go2-plans"), []
    episodes = results["protocol"]["evaluation_episodes"]
    for task, label in {"dock": "Docking", "maze": "A 6 × 6 maze, with its map"}.items():
        runs = [run for run in results["runs"] if run["task"] == task]
        successes = (
            ", ".join(str(run["successes"]) for run in runs if run["condition"] == condition)
            for condition in ("plain", "loaded")
        )
        rows.append([label, *successes, f"{max(run['seconds'] for run in runs):.1f} s"])
    header = [f"Successes in {episodes}, by seed", "Undisturbed", "5 kg and 40 ms of delay"]
    return table([*header, "Longest planning"], rows, measured("go2-plans", results))


def any_task_baselines():
    runs, tuned_on = scoring.read_baselines(), list(TASKS)[:9]

    def mean_score(learner):
        return fmean(scoring.score(fmean(runs[learner, x].values()), x) for x in tuned_on)

    learners = {"ppo": "PPO over the options", "dqn": "DQN over the options", "sac": "SAC"}
    row = [f"{mean_score(learner):.2f}" for learner in learners]
    return table(list(learners.values()), [row], recorded("any-task.csv"))


def _famp_rows(names, group, budgets, cell):
    study = famp_study.read_study()
    for name in names:
        scores = (famp_study.at(study[name, group], budget) for budget in budgets)
        yield [famp_study.label(name), *map(cell, scores)]


def famp_taxi():
    budgets = (10, 30, 500)
    names = ["taxi FAMP", "taxi warm start alone", "taxi MLSH"]
    names += ["taxi multi-task IOPG", "taxi single-task IOPG"]
    rows = _famp_rows(names, "test", budgets, lambda scores: spread(scores, 2))
    header = ["Taxi", *(f"{budget} episodes" for budget in budgets)]
    return table(header, rows, recorded("famp-study.csv"))


def famp_ant():
    def by_seed(scores):
        return ", ".join(f"{score:.0f}" for score in scores)

    names = ["ant FAMP", "ant first-order FAMP", "ant MLSH", "ant RL2"]
    seen, unseen = (_famp_rows(names, group, [8], by_seed) for group in ("0-8", "9-12"))
    rows = [first + second[1:] for first, second in zip(seen, unseen, strict=True)]
    header = ["Ant, 8 episodes", "Tasks 0–8, by training seed", "Tasks 9–12"]
    return table(header, rows, recorded("famp-study.csv"))


def moc_her():
    scores, rows = moc_her_table.final_returns(), []
    for name in ("MOC-HER", "MOC"):
        papers = zip(moc_her_table.COUNTS, moc_her_table.PAPER["sparse", name], strict=True)
        cells = (f"{scores['sparse', name, k].mean():.2f} ({paper})" for k, paper in papers)
        rows.append([name, *cells])
    return table(["Options", *map(str, moc_her_table.COUNTS)], rows, recorded("moc-her.csv"))


TABLES = {
    each.__name__: each
    for each in (
        headlines,
        any_task,
        rivals,
        owners_jobs,
        plans,
        without_famp,
        gaits,
        skills,
        training_seeds,
        any_task_baselines,
        famp_taxi,
        famp_ant,
        moc_her,
    )
}


def generated_pages():
    """What each page of the manual should hold."""
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return {
        page: REGION.sub(lambda m: m[1] + TABLES[m[2]]() + m[3], page.read_text("utf-8"))
        for page in pages
    }


def write_generated():
    for path, content in (generated_files(ROOT) | generated_pages()).items():
        if not path.exists() or path.read_bytes() != content.encode():
            write_file(path, content.encode())
