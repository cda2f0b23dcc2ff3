import errno
import hashlib
import json
import os
from pathlib import Path

import pytest
import safetensors.torch
import torch
from tiny import KINDS, Corridor, left_and_right, same_tensors

from option_zoo import OptionZooError, load, load_policy


@pytest.fixture
def folder(tmp_path):
    left_and_right().save(tmp_path / "saved")
    return tmp_path / "saved"


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def replace_weights(folder, data):
    (folder / "model.safetensors").write_bytes(data)
    edit_config(folder, lambda c: c.update(weights_sha256=hashlib.sha256(data).hexdigest()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", KINDS)
def test_options_come_back_as_they_were_saved(kind, tmp_path):
    options = KINDS[kind]()[1]
    options.save(tmp_path / "a")
    loaded = load(tmp_path / "a")
    loaded.save(tmp_path / "b")
    assert same_tensors(loaded, options)
    assert loaded.config.architecture == options.config.architecture
    assert sorted(contents(tmp_path / "a").values()) == sorted(contents(tmp_path / "b").values())


def test_a_saved_policy_is_self_contained(tmp_path):
    policy = left_and_right().adapt(Corridor())
    policy.save(str(tmp_path / "deep/policy"))
    loaded = load_policy(tmp_path / "deep/policy")
    assert loaded.history == policy.history
    assert same_tensors(loaded.adapt(Corridor()), policy.adapt(Corridor()))
    with pytest.raises(OptionZooError, match="load_policy"):
        load(tmp_path / "deep/policy")


def test_loaded_tensors_do_not_follow_the_file(folder):
    options = load(folder)
    with (folder / "model.safetensors").open("r+b") as file:
        file.write(bytes((folder / "model.safetensors").stat().st_size))
    assert same_tensors(options, left_and_right())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.pop("log_std"), "'log_std' is missing"),
        (lambda t: t.update(extra=torch.ones(1)), "'extra' does not belong"),
        (lambda t: t.update(log_std=torch.ones(3)), r"shape \[3\], not \[2, 1\]"),
        (lambda t: t.update(log_std=t["log_std"].half()), "float16"),
        (lambda t: t["log_std"].fill_(torch.nan), "'log_std' is not finite"),
    ],
)
def test_loading_is_strict(folder, change, message):
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    change(tensors)
    replace_weights(folder, safetensors.torch.save(tensors))
    with pytest.raises(OptionZooError, match=message):
        load(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "model.safetensors").unlink(), "Cannot read.*model.safetensors"),
        (lambda f: os.truncate(f / "model.safetensors", 90), "SHA-256"),
        (lambda f: replace_weights(f, b"not tensors"), "model.safetensors is damaged"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: os.truncate(f / "config.json", 90), "not valid JSON"),
        (lambda f: (f / "config.json").write_bytes(b"\xff\xfe{"), "not UTF-8"),
        (lambda f: (f / "config.json").write_text("[]"), "not an option-zoo checkpoint"),
        (lambda f: edit_config(f, lambda c: c.update(format_version=99)), "Upgrade option-zoo"),
        (lambda f: edit_config(f, lambda c: c.pop("robot")), "robot: Field required"),
        (lambda f: edit_config(f, lambda c: c.update(nmae=1)), "Did you mean 'name'"),
        (
            lambda f: edit_config(f, lambda c: c["architecture"]["high_level"].update(kind="new")),
            "'new' is not one of.*upgrade option-zoo",
        ),
    ],
)
def test_a_damaged_checkpoint_gives_one_clear_error(folder, damage, message):
    damage(folder)
    with pytest.raises(OptionZooError, match=message):
        load(folder)


def leaves(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from leaves(value)


def test_any_one_wrong_value_in_a_config_loads_or_is_refused(folder):
    config, options = json.loads((folder / "config.json").read_text()), left_and_right()
    loaded = refused = 0
    for parent, key in list(leaves(config)):
        original = parent[key]
        for parent[key] in (None, -1, 10**12, float("nan"), "x", [], {}):
            (folder / "config.json").write_text(json.dumps(config))
            try:
                assert same_tensors(load(folder), options)
                loaded += 1
            except OptionZooError:
                refused += 1
        parent[key] = original
    assert refused > 400
    assert loaded > 10


def test_a_checkpoints_text_sends_no_escape_codes(folder, cli):
    edit_config(folder, lambda config: config.update(description="\x1b[2Jgone"))
    assert "?[2Jgone" in cli("info", folder)


def test_a_config_saved_on_windows_loads(folder):
    path = folder / "config.json"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert same_tensors(load(folder), left_and_right())


def test_a_bare_word_is_a_name_and_never_a_folder(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    with pytest.raises(OptionZooError, match=r"write '\./saved'"):
        load("saved")
    assert load("./saved").name == load(Path("saved")).name == "tiny"
    with pytest.raises(OptionZooError, match="does not exist"):
        load("./missing")


def test_saving_replaces_an_earlier_save_and_nothing_else(folder):
    options = KINDS["tabular"]()[1]
    options.save(folder)
    assert same_tensors(load(folder), options)
    with pytest.raises(OptionZooError, match="policy over the options"):
        left_and_right().adapt(Corridor()).save(folder)
    for name in ("notes.txt", "README.md", "config.json"):
        (mine := folder.parent / f"has-{name}").mkdir()
        (mine / name).write_text("{}")
        with pytest.raises(OptionZooError, match=f"other files, such as {name}"):
            options.save(mine)
        assert contents(mine) == {mine / name: b"{}"}
    with pytest.raises(OptionZooError, match="is a file"):
        options.save(folder / "config.json/below")


def test_saving_into_the_working_directory_keeps_it_usable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        left_and_right().save(".")
    assert load(".").name == "tiny"


def test_a_full_disk_leaves_the_earlier_save(folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(folder.parent)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OptionZooError, match=r"No space left.*unchanged"):
        KINDS["tabular"]()[1].save(folder)
    assert contents(folder.parent) == before
