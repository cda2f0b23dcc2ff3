import csv
import shutil
import subprocess
import tomllib

import pytest
import torch
from marks import slow_except
from processes import outcome
from tensorboardX.proto.event_pb2 import Event
from tiny import CORRIDOR_RECIPE, Corridor, same_tensors

from option_zoo import OptionZooError, load
from option_zoo.training import train
from option_zoo.training.run import provenance, runner
from option_zoo.training.run.recipe import RECIPES, read_recipe

FAMP = {"kind": "famp", "updates": 1, "tasks_per_update": 2}


def worst_adapted_return(options):
    return min(
        options.adapt(env, episodes=8).evaluate(env).mean_return
        for env in (Corridor(-3.0), Corridor(3.0))
    )


def test_the_warm_start_finds_both_directions(corridor_run):
    assert worst_adapted_return(load(corridor_run / "after-0-warm_start")) > 2


@pytest.mark.parametrize("method", ["gradient", "natural_gradient"])
def test_famp_alone_learns_options_that_adapt(method, corridor_recipe, tmp_path):
    settings = {"discount": 0.8, "baseline": "none"}
    overrides = {
        "adaptation": {"method": method, "settings": settings},
        "phases": [{**FAMP, "updates": 50, "learning_rate": 0.1}],
    }
    assert worst_adapted_return(train(corridor_recipe, tmp_path, overrides=overrides)) > 1.8


def test_famp_trains_the_options_and_step_sizes_but_not_the_start(corridor_run):
    before, after = load(corridor_run / "after-0-warm_start"), load(corridor_run / "checkpoint")
    old = dict(before.model.named_parameters())
    for name, tensor in after.model.named_parameters():
        assert torch.equal(tensor, old[name]) == name.startswith("high_level."), name
    rates = after.config.adaptation.settings["step_size"]
    assert rates.keys() == {"weight_0", "bias_0"}
    assert 1.0 not in rates.values()


def test_a_learned_start_leans_the_way_that_the_tasks_do(corridor_recipe, corridor_run, tmp_path):
    phase = {**FAMP, "tasks": [1], "start_learning_rate": 1, "inner_settings": {"step_size": 3}}
    phases = [{**phase, "learn_step_size": True}]
    start = corridor_run / "checkpoint"
    options, env = (
        train(corridor_recipe, tmp_path, init=start, overrides={"phases": phases}),
        Corridor(3.0),
    )
    before, after = (
        x.adapt(env, episodes=0).evaluate(env).mean_return for x in (load(start), options)
    )
    assert after > before + 1
    assert options.config.adaptation.settings["step_size"] == 1  # The phase's own stays in it.


def test_clipped_steps_alone_improve_the_options(corridor_recipe, tmp_path):
    clipped = {"clipped_epochs": 8, "clipped_learning_rate": 0.02, "outer_episodes": 8}
    phases = [{**FAMP, **clipped, "updates": 20, "tasks": [1], "learning_rate": 1e-9}]
    options, env = train(corridor_recipe, tmp_path, overrides={"phases": phases}), Corridor(3.0)
    assert options.adapt(env, episodes=0).evaluate(env).mean_return > 2


def test_clipped_steps_can_leave_the_terminations_alone(corridor_recipe, corridor_run, tmp_path):
    phase = {**FAMP, "clipped_epochs": 2, "clipped_terminations": False, "learning_rate": 1e-12}
    start = corridor_run / "checkpoint"
    before = load(start).model
    after = train(corridor_recipe, tmp_path, init=start, overrides={"phases": [phase]}).model
    torch.testing.assert_close(after.termination.state_dict(), before.termination.state_dict())
    assert (after.sub_policy.bias_0 - before.sub_policy.bias_0).abs().min() > 1e-5


def test_the_warm_start_trains_the_options_under_policies_of_another_shape(
    corridor_recipe, tmp_path
):
    bumps = {"kind": "rbf", "fields": ["position"], "low": [-4], "high": [4], "grid": [3]}
    overrides = {"phases.0.high_level": {"kind": "mlp", "inputs": [bumps]}, "phases.1.updates": 1}
    train(corridor_recipe, tmp_path, overrides=overrides)
    options = load(tmp_path / "after-0-warm_start")
    assert options.config.architecture.high_level.inputs[0].kind == "select"
    assert worst_adapted_return(options) > 2


def test_a_run_records_what_it_did(corridor_run):
    origin = load(corridor_run / "checkpoint").config.provenance
    assert [(p.kind, p.steps) for p in origin.phases] == [
        ("warm_start", 5760),
        ("famp", 1440),
    ]
    with (corridor_run / "log.csv").open() as file:
        assert sum(int(row["steps"]) for row in csv.DictReader(file)) == origin.steps == 7200


def test_the_stored_recipe_trains_the_same_weights_and_another_seed_does_not(
    corridor_run, tmp_path
):
    recipe, first = corridor_run / "checkpoint/recipe.toml", load(corridor_run / "checkpoint")
    assert same_tensors(train(recipe, tmp_path / "same", allow_import=True), first)
    assert not same_tensors(train(recipe, tmp_path / "other", seed=1, allow_import=True), first)


STOPS = [(kind, update) for kind in ("warm_start", "famp") for update in (0, 2)]


@pytest.mark.parametrize(("kind", "stop_at"), slow_except(STOPS, ("warm_start", 2), ("famp", 0)))
def test_resuming_equals_an_unbroken_run(
    kind, stop_at, corridor_recipe, corridor_run, tmp_path, monkeypatch
):
    class Dying(runner.TRAINERS[kind]):
        def step(self, update, seed):
            figures = super().step(update, seed)
            if update == stop_at:
                raise MemoryError
            return figures

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(runner, "SECONDS_BETWEEN_SNAPSHOTS", 0)
        patch.setitem(runner.TRAINERS, kind, Dying)
        train(corridor_recipe, tmp_path)
    resumed, whole = (
        train(corridor_recipe, tmp_path, resume=True),
        load(corridor_run / "checkpoint"),
    )
    assert same_tensors(resumed, whole)
    assert resumed.config.adaptation == whole.config.adaptation
    assert resumed.config.provenance.steps == whole.config.provenance.steps


def test_a_finished_run_is_never_overwritten(corridor_recipe, corridor_run, tmp_path):
    out = shutil.copytree(corridor_run, tmp_path / "run")
    with pytest.raises(OptionZooError, match="already holds a run"):
        train(corridor_recipe, out)
    with pytest.raises(OptionZooError, match=r"phases\.1\.updates was 3 and is now 4"):
        train(corridor_recipe, out, resume=True, overrides={"phases.1.updates": 4})
    assert same_tensors(train(corridor_recipe, out, resume=True), load(corridor_run / "checkpoint"))


def test_a_live_run_keeps_its_folder_and_a_failed_start_frees_it(
    corridor_recipe, tmp_path, monkeypatch
):
    class Intruding(runner.TRAINERS["warm_start"]):
        def step(self, update, seed):
            train(corridor_recipe, tmp_path, resume=True)

    monkeypatch.setitem(runner.TRAINERS, "warm_start", Intruding)
    with pytest.raises(OptionZooError, match="Another run is writing"):
        train(corridor_recipe, tmp_path)
    assert train(corridor_recipe, tmp_path, overrides={"phases": [FAMP]}).name == "corridor"


def test_a_users_own_recipe_in_the_folder_is_kept(tmp_path):
    (path := tmp_path / "recipe.toml").write_text(CORRIDOR_RECIPE)
    with pytest.raises(OptionZooError, match="is another recipe"):
        train(path, tmp_path, seed=5)
    assert path.read_text() == CORRIDOR_RECIPE


def test_tensorboard_gets_the_logged_returns(corridor_run):
    data, values = next((corridor_run / "tensorboard").iterdir()).read_bytes(), []
    while data:  # A record is its length, a checksum, the event and another checksum.
        size = int.from_bytes(data[:8], "little")
        values += Event.FromString(data[12 : 12 + size]).summary.value
        data = data[16 + size :]
    with (corridor_run / "log.csv").open() as file:
        expected = [float(row["return"]) for row in csv.DictReader(file)]
    assert len(expected) == 6
    assert [v.simple_value for v in values if v.tag.endswith("/return")] == pytest.approx(expected)


def test_sharpening_from_another_checkpoint(corridor_recipe, corridor_run, tmp_path):
    start, phases = (
        load(corridor_run / "checkpoint"),
        [{"kind": "sharpen", "factor": 2, "termination_odds": 3}],
    )
    options = train(
        corridor_recipe, tmp_path, init=corridor_run / "checkpoint", overrides={"phases": phases}
    )
    torch.testing.assert_close(options.model.log_std.exp() * 2, start.model.log_std.exp())
    odds = [x.termination([0, 0]).logit().exp() for x in (start, options)]
    torch.testing.assert_close(odds[0] * 3, odds[1])
    assert options.config.provenance.initialised_from.startswith("corridor@v1")


def test_famp_takes_the_other_rule_where_the_main_one_has_no_gradient(tmp_path):
    famp = {"kind": "famp", "updates": 1, "tasks_per_update": 1, "inner_steps": 1}
    overrides = {"phases": [famp], "tasks.max_episode_steps": 2, "tasks.train": [{"task": 1}]}
    overrides["adaptation.others.gradient.episodes_per_update"] = 7
    options = train("taxi-famp-4opt", tmp_path / "run", overrides=overrides, progress=False)
    assert options.config.provenance.steps == 2 * 7 * 2
    assert options.config.adaptation.method == "planner"


def test_options_of_fixed_length_train(corridor_recipe, tmp_path):
    overrides = {"model.termination": {"kind": "fixed", "steps": 3}}
    assert worst_adapted_return(train(corridor_recipe, tmp_path, overrides=overrides)) > 2


BUNDLED = sorted(path.stem for path in RECIPES.glob("*.toml"))


@pytest.mark.parametrize("name", slow_except(BUNDLED, "taxi-famp-4opt", "fetchpush-mocher-3opt"))
def test_every_bundled_recipe_runs(name, tmp_path):
    path = RECIPES / f"{name}.toml"
    tasks = list(range(len(read_recipe(path).tasks.train)))[:2]
    small = {"updates": 1, "batches_per_update": 1, "warm_up_batches": 0}
    # Options that have hardly been trained go nowhere, and so have no skill model.
    phases = [
        x for x in tomllib.loads(path.read_text("utf-8"))["phases"] if x["kind"] != "skill_model"
    ]
    overrides = {"tasks.max_episode_steps": 12, "phases": phases}
    for index, phase in enumerate(read_recipe(path).phases[: len(phases)]):
        small["tasks"] = list(getattr(phase, "tasks", None) or tasks)[:2]
        small["tasks_per_update"] = len(small["tasks"])
        overrides |= {f"phases.{index}.{k}": v for k, v in small.items() if hasattr(phase, k)}
        if getattr(phase, "hints", None):
            overrides[f"phases.{index}.hints"] = phase.hints[:2]
    assert outcome(runner.run_plan(*runner.read_plan(name, None, overrides), tmp_path))[0] > 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"phases.1.inner_step": 2}, "unknown key 'inner_step'. Did you mean 'inner_steps'"),
        ({"phases.1.updates": 0}, "updates: Input should be greater than 0"),
        ({"tasks.train.1.goal": float("inf")}, "tasks.train.1.goal is inf"),
        ({"phases.0.env_kwargs.goal": None}, "phases.0.env_kwargs.goal is None"),
        ({"phases.7.updates": 1}, "no such place"),
        ({"phases.1.kind": "fam"}, "'fam' is not one of"),
        ({"phases.1.inner_settings.rigde": 2}, "Did you mean 'ridge'"),
        ({"phases.1.tasks": [2]}, "among 2 training tasks"),
        ({"phases.1.env_kwargs.speed": 2}, "speed"),
        ({"phases.0.critic_fields": ["mvoe"]}, "Did you mean 'move'"),
        ({"tasks.env": "absent:make"}, "Cannot import 'absent'"),
        ({"tasks.test": [{"goal": 3.0}]}, "also a training"),
        ({"adaptation.settings.rigde": 1}, "Did you mean 'ridge'"),
        ({"model.fields.move.stop": 3}, "values 1 to 3 of 2"),
        ({"model.sub_policy.inputs.0.fields": ["mvoe"]}, "Did you mean 'move'"),
        ({"model.sub_policy.hidden": [10**6, 10**6]}, "more than 50,000,000 weights"),
        ({"model.high_level.hidden": [4]}, "hidden layers"),
    ],
)
def test_a_bad_recipe_is_refused_before_anything_is_written(
    overrides, message, corridor_recipe, tmp_path
):
    with pytest.raises(OptionZooError, match=message):
        train(corridor_recipe, tmp_path / "run", overrides=overrides)
    assert not (tmp_path / "run").exists()


def test_overrides_are_left_as_they_were_given(corridor_recipe):
    overrides = {"phases": [dict(FAMP)], "phases.0.updates": 9}
    assert read_recipe(corridor_recipe, overrides).phases[0].updates == 9
    assert overrides["phases"] == [FAMP]


def test_a_recipe_as_people_save_it(tmp_path):
    clean, typed = tmp_path / "clean.toml", tmp_path / "typed.toml"
    text = CORRIDOR_RECIPE.replace("Left and right", "À gauche, à droite")
    clean.write_text(text.replace("updates = 3", "updates = 1000000"), encoding="utf-8")
    text = text.replace("updates = 3", "updates = 1e6").replace("\n", "  \r\n\r\n")
    typed.write_bytes(text.encode("utf-8-sig"))
    assert read_recipe(typed) == read_recipe(clean)
    typed.write_text('name = "a"\nseed = 1,5\n')
    with pytest.raises(OptionZooError, match="line 2"):
        read_recipe(typed)


def test_a_module_is_found_beside_the_recipe(tmp_path):
    (tmp_path / "my_own_robot.py").write_text("from tiny import Corridor as make")
    (tmp_path / "r.toml").write_text(CORRIDOR_RECIPE.replace("tiny:Corridor", "my_own_robot:make"))
    options = train(tmp_path / "r.toml", tmp_path / "run", overrides={"phases": [FAMP]})
    assert options.config.provenance.steps == 480


def warm_started(recipe, out, **settings):
    overrides = {f"phases.0.{key}": value for key, value in settings.items()}
    return train(recipe, out, overrides={**overrides, "phases.1": {"kind": "sharpen", "factor": 1}})


def test_a_deliberation_cost_makes_the_warm_starts_options_last(
    corridor_recipe, corridor_run, tmp_path
):
    free = load(corridor_run / "after-0-warm_start")
    charged = warm_started(corridor_recipe, tmp_path, deliberation_cost=1)
    assert charged.termination(torch.zeros(2)).max() < free.termination(torch.zeros(2)).min() / 3
    assert charged.action_distribution(torch.zeros(2)).mean.prod() < 0  # They still go both ways.


@pytest.mark.parametrize("hints", [[0, 1], [1, 0]])
def test_hints_say_which_option_goes_which_way(hints, corridor_recipe, tmp_path):
    options = warm_started(corridor_recipe, tmp_path, hints=hints)
    left, right = options.action_distribution(torch.zeros(2)).mean.flatten()[hints]
    assert left < -0.3 < 0.3 < right


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"phases.0.hints": [0]}, "each of the phase's 2 tasks"),
        ({"phases.0.hints": [0, 2]}, "from 0 to 1"),
        ({"phases.1.second_order": False}, "set second_order"),
        ({"model.initial_lean": 1, "model.sub_policy.bias": False}, "a bias for each option"),
    ],
)
def test_keys_that_cannot_work_are_refused(overrides, message, corridor_recipe, tmp_path):
    with pytest.raises(OptionZooError, match=message):
        train(corridor_recipe, tmp_path, overrides=overrides)


def test_a_run_that_is_resumed_on_other_code_names_both_commits(
    corridor_recipe, tmp_path, monkeypatch
):
    def interrupted(self, update, seed):
        raise KeyboardInterrupt

    short = {"phases": [{"kind": "sharpen", "factor": 2}, FAMP]}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(provenance, "current_commit", lambda: "first-dirty")
        patch.setattr(runner.TRAINERS["famp"], "step", interrupted)
        train(corridor_recipe, tmp_path, overrides=short)
    monkeypatch.setattr(provenance, "current_commit", lambda: "second")
    resumed = train(corridor_recipe, tmp_path, resume=True, overrides=short)
    assert resumed.config.provenance.commit == "first-dirty+second"


def test_a_changed_checkout_is_recorded_as_dirty(tmp_path, monkeypatch):
    (file := tmp_path / "training/run/provenance.py").parent.mkdir(parents=True)
    file.write_text("")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Start"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setattr(provenance, "__file__", str(file))
    assert len(clean := provenance.current_commit()) == 12
    file.write_text("# Changed")
    assert provenance.current_commit() == f"{clean}-dirty"
