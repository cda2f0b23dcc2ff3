"""The real huggingface_hub client against a server on loopback."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from fake_hub import Refusal
from huggingface_hub import constants
from tiny import KINDS, Corridor, File, left_and_right, same_tensors

from option_zoo import OptionZooError, OptionZooWarning, load, load_policy


def other_options():
    return KINDS["tabular"]()[1]


def test_publish_clear_the_cache_and_load_by_tag(hub, corridor_run):
    options = load(corridor_run / "checkpoint")
    assert options.push_to_hub("lab/skills") == "hf://lab/skills@v1"
    repo = hub.repos["lab/skills"]
    assert len(repo.commits) == 2  # The empty repo's, and ours.
    assert sorted(repo.files("v1")) == [
        "README.md",
        "config.json",
        "model.safetensors",
        "recipe.toml",
    ]
    assert b"load('hf://lab/skills@v1')" in repo.files()["README.md"]
    hub.clear_cache()
    loaded = load("hf://lab/skills@v1")
    assert same_tensors(loaded, options)
    actions = [x.adapt(Corridor()).evaluate(Corridor()).episodes.actions for x in (loaded, options)]
    np.testing.assert_array_equal(*actions)


def test_a_version_never_changes(hub):
    left_and_right().push_to_hub("lab/skills")
    left_and_right().push_to_hub("lab/skills")  # The same again is no change.
    with pytest.raises(OptionZooError, match="never changes. Publish as version 2"):
        other_options().push_to_hub("lab/skills")
    assert len(hub.repos["lab/skills"].commits) == 2
    other_options().push_to_hub("lab/skills", version=3)
    assert load("hf://lab/skills").version == 3
    assert same_tensors(load("hf://lab/skills@v1"), left_and_right())
    with pytest.warns(OptionZooWarning, match="now gives v2, although v3"):
        other_options().push_to_hub("lab/skills", version=2)


def test_every_file_comes_from_one_commit_and_every_request_has_the_token(hub):
    left_and_right().push_to_hub("lab/skills", private=True)
    other_options().push_to_hub("lab/skills", version=2, private=True)
    repo = hub.repos["lab/skills"]
    newer, repo.refs["main"] = repo.refs["main"], repo.refs["v1"]
    hub.clear_cache()
    hub.requests.clear()

    def someone_pushes(method, path):
        if path.endswith("model.safetensors"):
            repo.refs["main"] = newer

    hub.before_request = someone_pushes
    assert same_tensors(load("hf://lab/skills"), left_and_right())
    assert repo.private
    assert repo.refs["main"] == newer
    assert {signed_in for *_, signed_in in hub.requests} == {True}


def test_without_a_token(hub, monkeypatch):
    left_and_right().push_to_hub("lab/skills", private=True)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(OptionZooError, match="If it is private, log in"):
        load("hf://lab/skills")
    with pytest.raises(OptionZooError, match="log in"):
        left_and_right().push_to_hub("lab/more")


def test_offline(hub, monkeypatch):
    left_and_right().push_to_hub("lab/skills")
    load("hf://lab/skills@v1")
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert same_tensors(load("hf://lab/skills@v1"), left_and_right())
    next(Path(os.environ["HF_HUB_CACHE"]).rglob("snapshots/*/model.safetensors")).unlink()
    with pytest.raises(OptionZooError, match="model.safetensors.*not in the cache"):
        load("hf://lab/skills@v1")
    with pytest.raises(OptionZooError, match="not in the cache"):
        load("hf://lab/other")
    with pytest.raises(OptionZooError, match="offline"):
        left_and_right().push_to_hub("lab/other")
    assert hub.requests == []


def test_someone_elses_model_is_neither_downloaded_nor_overwritten(hub):
    files = {"config.json": b'{"architecture": "resnet18"}', "model.safetensors": b"huge"}
    hub.add("vision/resnet", files)
    with pytest.raises(OptionZooError, match="hf://vision/resnet is not an option-zoo checkpoint"):
        load("hf://vision/resnet")
    assert not any("safetensors" in path for _, path, _ in hub.requests)
    with pytest.raises(OptionZooError, match="Cannot publish over"):
        left_and_right().push_to_hub("vision/resnet")
    assert hub.repos["vision/resnet"].files() == files


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hf://lab/skills@v9", "no such revision"),
        ("hf://lab/skills@", "no revision"),
        ("hf://lab/nothing", "no such repo"),
        ("hf://lab/empty", "config.json.*no such file"),
        ("hf://skills", "OWNER/REPO"),
        ("https://huggingface.co/lab/skills", "write hf://OWNER/REPO"),
        ("lab/skills", "write hf://lab/skills"),
    ],
)
def test_a_wrong_address_names_the_cause(source, message, hub):
    left_and_right().push_to_hub("lab/skills")
    hub.add("lab/empty", {})
    with pytest.raises(OptionZooError, match=message):
        load(source)


def test_private_never_goes_into_a_public_repo(hub):
    hub.add("lab/open", {})
    with pytest.raises(OptionZooError, match="public already"):
        left_and_right().push_to_hub("lab/open", private=True)
    assert hub.repos["lab/open"].files() == {}


def test_publishing_can_be_repeated_after_the_tag_failed(hub):
    def refuse_tags(method, path):
        if "/tag/" in path:
            raise Refusal(403, None)

    hub.before_request = refuse_tags
    with pytest.raises(OptionZooError, match="refused"):
        left_and_right().push_to_hub("lab/skills")
    hub.before_request = lambda method, path: None
    assert same_tensors(load(left_and_right().push_to_hub("lab/skills")), left_and_right())


def test_a_policy_goes_up_with_its_controller(hub, tmp_path):
    policy = left_and_right().adapt(Corridor())
    assert same_tensors(load_policy(policy.push_to_hub("lab/policy", onnx=True)), policy)
    (path := tmp_path / "c.onnx").write_bytes(hub.repos["lab/policy"].files()["controller.onnx"])
    assert File(path)([0, 0])["action"] == pytest.approx(
        policy.predict([0, 0], deterministic=True)[0]
    )
    further = policy.adapt(Corridor())
    with pytest.raises(OptionZooError, match="from another policy"):
        further.push_to_hub("lab/policy", version=2, onnx=path)
    further.push_to_hub("lab/policy", version=2)
    assert "controller.onnx" not in hub.repos["lab/policy"].files()


def test_the_commands(hub, cli, corridor_run):
    hub.add("vision/resnet", {"README.md": b"---\ntags: [images]\n---\n"})
    assert "hf://lab/skills@v4" in cli(
        "publish", corridor_run / "checkpoint", "lab/skills", "--version", 4
    )
    assert cli("list", "--hub") == "hf://lab/skills\n"
    assert json.loads(cli("list", "other/*", "--hub", "--json")) == []
    assert "corridor@v4" in cli("info", "hf://lab/skills@v4")
    assert "--allow-import" in cli("benchmark", "hf://lab/skills", status=1)
