"""Runs the code in the README, the manual, the cards and the examples, on small budgets."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import pytest
import torch
from foreign import box_env, mlp, stand_in_g1, to_onnx
from marks import slow_except
from PIL import Image
from tiny import Corridor, left_and_right

import option_zoo
from option_zoo.adapt.loop import Budget
from option_zoo.base import Schema
from option_zoo.cli import settings
from option_zoo.export.c.compiled import find_compiler
from option_zoo.hardware.arguments import parse_arguments
from option_zoo.pictures import video
from option_zoo.rollout.collector import Collector
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.training import benchmark
from option_zoo.training.run import recipe, runner

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
QUICK = {"python", "sh"}  # Blocks in other languages need other programs, or a user's own files.
LANGUAGES = {
    page: {language for language, _ in BLOCK.findall(page.read_text("utf-8"))} - {"text"}
    for page in [*MANUAL, *sorted(ROOT.glob("checkpoints/*/*/README.md"))]
}
RELEASED = ROOT / "tests/fixtures/manual-69b1c38"  # The code blocks of that release's pages.
C_PROGRAM = """%s
int main(void) {
    float obs[ROBOT_OBS_SIZE] = {0}, action[ROBOT_ACTION_SIZE];
    robot_info info;
    %s
    return !fault;  /* A quaternion of zeros is impossible. */
}
"""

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
    """Runs a page's blocks in order, in a folder with the examples' files."""
    for name in ("cheetah.py", "g1.py", "pendulum.py", "pendulum-famp.toml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    Image.new("L", (40, 40), 254).save(tmp_path / "lab.pgm")
    (tmp_path / "lab.yaml").write_text(
        "image: lab.pgm\nresolution: 0.1\norigin: [-2, -2, 0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    names = {}

    def python(code):
        if "learn(20_000)" in code:
            monkeypatch.setattr("stable_baselines3.PPO.learn", lambda model, steps: model)
        exec(compile(code, "example", "exec"), names)

    def command(line, expected=""):
        line, _, redirect = os.path.expandvars(line).partition(" > ")
        match shlex.split(line, comments=True):
            case ["option-zoo", "run", *arguments] if "sim" in arguments:
                cli("run", *arguments, "--yes", "--lockstep", "--seconds", 2)
            case ["option-zoo", "run", *arguments] | ["python", "-m", _, *arguments]:
                parse_arguments(arguments, "run")  # No test may look for a real robot.
            case ["option-zoo", *arguments]:
                output = cli(*arguments)
                if redirect:
                    (tmp_path / redirect).write_text(output, encoding="utf-8")
            case ["torchrun", *arguments]:  # As one process, and from the start.
                shutil.rmtree(tmp_path / "runs", ignore_errors=True)
                cli(*arguments[arguments.index("option_zoo") + 1 :])
            case ["python", script, *_] if script.startswith("benchmarks/"):
                assert (ROOT / script).exists()  # test_benchmarks.py runs it.
            case ["python", "examples/go2_loop.py", file, *_]:  # By the changelog's upgrade step.
                command(f"option-zoo run {file} --robot sim --yes --goal 2,1")
            case ["python", script, *arguments]:
                run = [sys.executable, ROOT / script, *arguments]
                assert subprocess.check_output(run, text=True) == expected
            case ["make", target, *_]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text("utf-8")
            case words:
                assert words[0] in ("pip", "apt")

    def sh(code):
        for line in code.splitlines():
            command(line)

    def console(code):
        for entry in re.split(r"^\$ ", code.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command(*entry.split("\n", 1))

    def slurm(code):
        command(re.search(r"^(torchrun .*) &$", code.replace("\\\n", ""), re.MULTILINE)[1])

    def import_description(code):
        """With the robot and the policies that the reader is assumed to have."""
        (tmp_path / "skills.toml").write_text(code, encoding="utf-8")
        env = box_env(limit=1)
        env.observation_space = gym.spaces.Dict(body=env.observation_space)
        monkeypatch.setitem(sys.modules, "my_robot", SimpleNamespace(make=lambda: env))
        for name, inputs in {"joystick": 10, "a": 5, "b": 5}.items():
            to_onnx(mlp(inputs, 8, 2), torch.zeros(1, inputs), tmp_path / f"{name}.onnx")

    def with_unitree_s_files(code):
        """Their stand-ins cannot walk, so a skill model is given too."""
        stand_in_g1(tmp_path)
        moves = [
            [x / 4 for x in each] for each in [(0, 0, 0), *import_module("g1").COMMANDS.values()]
        ]
        skills = SkillModel(
            frame="body", hold=12, moves=moves, spreads=[(0.01,) * 3] * 8, lags=(1, 1, 1)
        )
        monkeypatch.setattr("option_zoo.options.survey", lambda *arguments: (skills, 0))
        python(code)
        result = option_zoo.evaluate_onnx("g1.onnx", names["env"], episodes=1)
        assert result.success_rate == 0

    def slow_python(code):
        (with_unitree_s_files if "g1.onnx" in code else python)(code)

    def c(code):
        if not (compiler := find_compiler()):
            pytest.skip("There is no C compiler.")
        (tmp_path / "main.c").write_text(C_PROGRAM % tuple(code.split("\n", 1)))
        subprocess.run([compiler, "main.c", "robot.c", "-lm", "-o", "main"], check=True)
        subprocess.run([tmp_path / "main"], check=True)

    runners = {"python": python, "sh": sh, "console": console, "c": c}
    runners |= {"bash": slurm, "toml": import_description, "py": slow_python}

    def run(page, languages=None):
        for language, code in BLOCK.findall(page.read_text("utf-8")):
            if languages is None or language in languages:
                runners[language](code)

    return run


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [x for x in LANGUAGES if LANGUAGES[x] & QUICK], ids=name_of)
def test_code_blocks_run(page, run_blocks):
    run_blocks(page, QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in LANGUAGES if LANGUAGES[x] - QUICK], ids=name_of)
def test_blocks_that_need_other_programs_run(page, run_blocks):
    run_blocks(page, LANGUAGES[page])


@pytest.mark.parametrize(
    "page", slow_except(sorted(page.name for page in RELEASED.iterdir()), "adapting.md", "logs.md")
)
def test_the_released_manual_still_runs(page, run_blocks):
    run_blocks(RELEASED / page)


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


@pytest.mark.parametrize(
    "page", [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "MODEL_CARDS.md"], ids=name_of
)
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
