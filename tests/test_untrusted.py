"""Files from strangers: past a limit they are refused unparsed, and they reach nothing outside."""

import hashlib
import json
import os
import shutil
import tomllib

import pytest
import safetensors.torch
from tiny import CORRIDOR_RECIPE, left_and_right

from option_zoo import OptionZooError, OptionZooWarning, load
from option_zoo.storage import folder as layout
from option_zoo.storage import parsing
from option_zoo.training import train
from option_zoo.training.run.recipe import read_recipe


@pytest.fixture
def saved(tmp_path):
    left_and_right().save(tmp_path / "saved")
    return tmp_path / "saved"


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *a, **k: pytest.fail("It reached the parser."))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".".join(["a"] * 16000) + " = 1", "too many parts"),
        (" . ".join(['"="'] * 40) + " = 1", "too many parts"),
        ("[" + ".".join(["'#'"] * 40) + "]", "too many parts"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a = " + '{ b = "]", c = ' * 40, "nested too deeply"),
        ("#" * (parsing.LARGEST_TOML + 1), "too large"),
    ],
    ids=range(6),
)
def test_a_recipe_past_a_limit_is_not_parsed(text, message, tmp_path, monkeypatch):
    (tmp_path / "r.toml").write_text(text)
    forbid(monkeypatch, tomllib, "loads")
    with pytest.raises(OptionZooError, match=message):
        read_recipe(tmp_path / "r.toml")


def test_brackets_and_dots_in_strings_and_comments_do_not_count(tmp_path):
    noise = "[{." * 50
    strings = [f'"{noise}\\""', f"'{noise}'", f'"""\n{noise}""\n"""', f"'''{noise}\n''''"]
    numbers = ", ".join(["0.5"] * 50)
    text = (
        f"# {noise}\n"
        + "".join(f"k{i} = {x}\n" for i, x in enumerate(strings))
        + f"n = [{numbers}]"
    )
    (tmp_path / "r.toml").write_text(text)
    assert parsing.read_toml(tmp_path / "r.toml") == tomllib.loads(text)
    (tmp_path / "r.json").write_text(json.dumps({noise: '\\"' + noise}))
    assert parsing.read_json(tmp_path / "r.json") == {noise: '\\"' + noise}


def test_depth_made_of_both_dots_and_brackets_is_refused(tmp_path):
    (tmp_path / "r.toml").write_text("a = " + "{ a.a.a.a.a.a = " * 20 + "1" + " }" * 20)
    with pytest.raises(OptionZooError, match="nested too deeply"):
        read_recipe(tmp_path / "r.toml")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("NaN", "not a finite number"),
        ("1e999", "not a finite number"),
        ("9" * 5000, "digits"),
        ('{"a": 1, "a": 2}', "'a' repeats"),
        ('"\\ud800"', "surrogates"),
        ("[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_what_the_json_parser_lets_through(value, message, saved):
    edit_config(saved, env={"id": "A-v0", "kwargs": {"x": "HERE"}})
    path = saved / "config.json"
    path.write_text(path.read_text().replace('"HERE"', value))
    with pytest.raises(OptionZooError, match=message):
        load(saved)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "README.md"])
def test_a_huge_file_is_not_read(name, saved):
    with (saved / name).open("ab") as file:
        file.truncate(2**34)  # Sparse.
    with pytest.raises(OptionZooError, match="too large"):
        load(saved)


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no pipes in folders.")
def test_a_pipe_is_not_read(saved):
    (saved / "model.safetensors").unlink()
    os.mkfifo(saved / "model.safetensors")
    with pytest.raises(OptionZooError, match="not a regular file"):
        load(saved)


def test_a_huge_header_is_not_parsed(saved, monkeypatch):
    data = (2**21).to_bytes(8, "little") + b"{" + b" " * 2**21
    (saved / "model.safetensors").write_bytes(data)
    edit_config(saved, weights_sha256=hashlib.sha256(data).hexdigest())
    forbid(monkeypatch, safetensors.torch, "load")
    with pytest.raises(OptionZooError, match="header of .* is too large"):
        load(saved)


def test_a_huge_file_on_the_hub_is_not_downloaded(hub, monkeypatch):
    source = left_and_right().push_to_hub("me/big")
    hub.clear_cache()
    monkeypatch.setitem(layout.LARGEST, "model.safetensors", 100)
    with pytest.raises(OptionZooError, match="model.safetensors of .* is too large"):
        load(source)


@pytest.mark.skipif(os.name == "nt", reason="Links need rights.")
def test_a_link_cannot_bring_in_a_file_of_the_users(saved, tmp_path):
    (tmp_path / "diary").write_text("Private.")
    (saved / "README.md").symlink_to(tmp_path / "diary")
    with pytest.warns(OptionZooWarning, match="outside the checkpoint"):
        load(saved).save(tmp_path / "copy")
    assert not (tmp_path / "copy/README.md").exists()


@pytest.mark.parametrize(
    "env",
    [
        {"id": "tiny:Corridor"},
        {"id": "Ant-v5", "kwargs": {"xml_file": "../other.xml"}},
        {"id": "option_zoo/ChangedFetch-v0", "kwargs": {"task": "tiny:Fetch-v0"}},
    ],
)
def test_the_environment_on_record_names_no_module_or_file(env, saved, cli):
    edit_config(saved, env=env)
    assert "only you may ask for" in cli("evaluate", saved, status=1)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"tasks.env": "Ant-v5", "tasks.train": [{"xml_file": "~/other.xml"}]},
        {"tasks.env": "Ant-v5", "tasks.train": [{"id": "tiny:Corridor"}]},
        {"tasks.env": "Ant-v5", "phases.0.env_kwargs": {"files": ["/other.xml"]}},
    ],
)
def test_nor_does_a_recipe_in_a_checkpoint_without_consent(change, saved, tmp_path):
    (saved / "recipe.toml").write_text(CORRIDOR_RECIPE)
    with pytest.raises(OptionZooError, match="--allow-import"):
        train(saved / "recipe.toml", tmp_path / "run", overrides=change)


@pytest.mark.parametrize("name", ["../up", "a/b", "a\n", ".."])
def test_a_name_cannot_be_a_path(name, saved):
    edit_config(saved, name=name)
    with pytest.raises(OptionZooError, match="name: String should match"):
        load(shutil.move(saved, saved.with_name("moved")))
