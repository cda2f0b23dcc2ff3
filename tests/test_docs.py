"""Runs the code in the README, the manual, the cards and the examples, on small budgets."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from marks import slow_except
from tiny import Corridor, left_and_right

import option_zoo
from option_zoo.adapt.loop import Budget
from option_zoo.base import Schema
from option_zoo.cli import settings
from option_zoo.pictures import video
from option_zoo.rollout.collector import Collector
from option_zoo.training import benchmark
from option_zoo.training.run import recipe, runner

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p for p in [*MANUAL, *ROOT.glob("checkpoints/*/*/README.md")] if BLOCK.search(p.read_text())
]

RELEASED = ROOT / "tests/fixtures/manual-69b1c38"  # The code blocks of that release's pages.
# For a released page, what its reader must change, and to what. The changelog gives each.
UPGRADES = {}

pytestmark = pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")


@pytest.fixture
def small_budgets(monkeypatch):
    collector, budget, read = Collector.__post_init__, Budget.of, recipe.read_recipe
    caps = {"updates": 1, "envs_per_task": 2, "batches_per_update": 2, "tasks_per_update": 2}

    def short_episodes(self):
        self.max_episode_steps = min(self.max_episode_steps or 30, 30)
        collector(self)

    def few_episodes(episodes, steps, default):
        if steps is not None:
            return budget(episodes, min(steps, 120), default)
        return budget(4 if episodes is None else min(episodes, 4), None, default)

    def small_recipe(*arguments):
        full = read(*arguments)
        return full.replace(
            phases=[
                p.replace(**{k: v for k, v in caps.items() if hasattr(p, k)}) for p in full.phases
            ],
            benchmark=full.benchmark.replace(evaluation_episodes=1),
            tasks=full.tasks.replace(max_episode_steps=30),
        )

    monkeypatch.setattr(Collector, "__post_init__", short_episodes)
    monkeypatch.setattr(Budget, "of", few_episodes)
    monkeypatch.setattr(video, "MOST_FRAMES_A_SECOND", 2)
    for module in (runner, benchmark):
        monkeypatch.setattr(module, "read_recipe", small_recipe)


@pytest.fixture
def run_blocks(cli, hub, small_budgets, tmp_path, monkeypatch):
    """Runs a page's Python and shell blocks in order, in a folder with the examples' files."""
    for name in ("cheetah.py", "pendulum.py", "pendulum-famp.toml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run_command(line):
        command, _, redirect = line.partition(" > ")
        program, *arguments = shlex.split(command, comments=True)
        assert program == "option-zoo"
        output = cli(*arguments)
        if redirect:
            (tmp_path / redirect).write_text(output, encoding="utf-8")

    def run(text):
        if "learn(20_000)" in text:
            monkeypatch.setattr("stable_baselines3.PPO.learn", lambda model, steps: model)
        names = {}
        for language, code in BLOCK.findall(text):
            if language == "python":
                exec(compile(code, "example", "exec"), names)
            else:
                for line in code.splitlines():
                    run_command(line)

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_code_blocks_run(page, run_blocks):
    run_blocks(page.read_text("utf-8"))


@pytest.mark.parametrize(
    "page", slow_except(sorted(page.name for page in RELEASED.iterdir()), "adapting.md", "logs.md")
)
def test_the_released_manual_still_runs(page, run_blocks):
    text = (RELEASED / page).read_text("utf-8")
    for old, new in UPGRADES.get(page, {}).items():
        assert old in text
        assert new in (ROOT / "CHANGELOG.md").read_text("utf-8")
        text = text.replace(old, new)
    run_blocks(text)


@pytest.mark.parametrize(
    ("script", "output"), [("demo.py", "demo/paths.png"), ("own_method.py", "own-method.onnx")]
)
def test_examples_run(script, output, small_budgets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert (tmp_path / output).stat().st_size > 1000


def test_the_example_method_learns():
    method = runpy.run_path(str(ROOT / "examples/own_method.py"))["RewardWeighted"](horizon=2)
    env = Corridor(goal=-3.5)
    assert left_and_right().adapt(env, episodes=40, method=method).evaluate(env).mean_return > 2


def test_the_python_loop_needs_no_torch_and_its_log_can_be_learned_from(tmp_path):
    env = option_zoo.make_env("option_zoo/Taxi-v0", task=4)
    policy = option_zoo.load("taxi-famp-4opt").adapt(env, episodes=20)
    policy.export_onnx(tmp_path / "c.onnx", noise=True)
    script = ROOT / "examples/control_loop.py"
    code = "import runpy, sys; sys.modules['torch'] = None; "
    code += f"runpy.run_path({str(script)!r}, run_name='__main__')"
    command = [sys.executable, "-c", code, "c.onnx", "--episodes", "3", "--log", "log.csv"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True).split()[1::2]
    row = policy.update(tmp_path / "log.csv").history[-1]
    assert row["episodes"] == 23
    assert row["mean_return"] == pytest.approx(sum(map(float, printed)) / 3, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "MODEL_CARDS.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def explained_in(text):
    """The names that stand as code in a sentence or a table. An example alone explains nothing."""
    prose = re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)
    return {name for span in re.findall(r"`([^`]+)`", prose) for name in re.findall(r"\w+", span)}


def test_a_word_in_passing_is_no_documentation():
    text = "The seed is fixed.\n```toml\nwidth = 3\n```\n| `rate`, `a.b` | A step's size |"
    assert explained_in(text) == {"rate", "a", "b"}


def test_every_public_name_is_documented():
    members = {name for each in (option_zoo.Options, option_zoo.Policy) for name in dir(each)}
    wanted = {*option_zoo.__all__, *(name for name in members if name[0] != "_")}
    assert wanted - explained_in((ROOT / "docs/api.md").read_text("utf-8")) == set()


def test_every_setting_and_recipe_key_has_a_meaning():
    missing = []
    for group in settings.schemas().values():
        for name, schema in group.items():
            if schema.__module__.startswith("option_zoo"):  # Other tests add kinds of their own.
                missing += [] if settings.summary_of(schema) else [name]
                missing += [
                    f"{name}.{x['key']}" for x in settings.keys_of(schema) if not x["meaning"]
                ]
    assert missing == [], "Put a docstring under the field, or a line in training/keys.toml."


def test_no_meaning_outlives_its_key():
    def below(schema):
        for each in schema.__subclasses__():
            yield each
            yield from below(each)

    settings.schemas()
    meanings = tomllib.loads((ROOT / "training/keys.toml").read_text("utf-8"))
    for name in meanings.keys() - {"internal"}:
        alike = [each for each in below(Schema) if name in (each.__name__, "Schema")]
        assert meanings[name].keys() <= {"_"}.union(*(each.model_fields for each in alike)), name


def test_the_command_prints_defaults_meanings_and_inner_tables(cli):
    assert "warm_start" in cli("settings")
    assert "inner_steps = 2\n    The updates of the inner loop." in cli("settings", "famp")
    keys = {x["key"]: x for x in json.loads(cli("settings", "recipe", "--json"))["keys"]}
    assert keys["model.fields.NAME.stop"]["required"]
    assert keys["benchmark.evaluation_episodes"]["default"] == 100
    assert "Did you mean 'general'" in cli("settings", "genral", status=1)
