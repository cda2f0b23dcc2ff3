"""`make results`: it resumes, it scores as `option-zoo benchmark` does, and no table is stale."""

import shutil
from importlib import import_module
from pathlib import Path

import pytest
import tomli_w

from option_zoo.storage.parsing import read_toml
from option_zoo.storage.results import Origin, Results
from option_zoo.storage.zoo import locate
from option_zoo.training.benchmark import benchmark

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.fixture
def measure(monkeypatch):
    """Imports one of the modules of benchmarks/measure."""
    for name in ("", "any_task", "famp_study", "go2", "measure"):
        monkeypatch.syspath_prepend(BENCHMARKS / name)
    return import_module


def test_no_table_is_stale(measure):
    for page, content in measure("tables").generated_pages().items():
        assert page.read_text("utf-8") == content, f"{page} is stale: run `make cards`."


def test_a_stopped_measurement_goes_on_where_it_was(measure, tmp_path):
    class Squares:
        name = "squares"

        def __init__(self, stop_at=None):
            self.stop_at, self.ran = stop_at, []

        def jobs(self):
            return {f"of {number}": (number,) for number in range(4)}

        def run(self, number):
            if number == self.stop_at:
                raise KeyboardInterrupt
            self.ran.append(number)
            return number**2

    with pytest.raises(KeyboardInterrupt):
        measure("jobs").run_all(Squares(stop_at=2), tmp_path, 1)
    again = Squares()
    assert measure("jobs").run_all(again, tmp_path, 1) == [0, 1, 4, 9]
    assert again.ran == [2, 3]


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
def test_a_cards_jobs_add_up_to_its_benchmark(measure, tmp_path):
    folder = shutil.copytree(locate("taxi-famp-4opt"), tmp_path / "taxi")
    recipe = read_toml(folder / "recipe.toml")
    recipe["tasks"]["max_episode_steps"] = 40
    recipe["benchmark"] = {
        "groups": {"a": [{"task": 1}, {"task": 2}], "b": [{"task": 3}]},
        "episodes": [1, 2],
        "budgets": {"b": [3]},
        "evaluation_episodes": 2,
        "compare": True,
    }
    (folder / "recipe.toml").write_bytes(tomli_w.dumps(recipe).encode())
    card, origin = measure("measurements").Card(str(folder), smoke=False), Origin(commit="abc")
    files = card.files(measure("jobs").run_all(card, tmp_path / "jobs", 1), origin)
    found = Results.model_validate_json(files[folder / "results.json"])
    assert found == benchmark(folder, progress=False).replace(origin=origin)
