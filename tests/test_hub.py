"""The real huggingface_hub client against a server on loopback."""

import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from fake_hub import Refusal, card_errors
from huggingface_hub import constants
from tiny import KINDS, Corridor, File, left_and_right, same_tensors

from option_zoo import OptionZooError, OptionZooWarning, load, load_policy
from option_zoo.storage.zoo import bundled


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


def test_an_earlier_version_leaves_the_newest_as_the_default(hub):
    left_and_right().push_to_hub("lab/skills", version=3)
    other_options().push_to_hub("lab/skills", version=2)
    assert same_tensors(load("hf://lab/skills"), left_and_right())
    assert same_tensors(load("hf://lab/skills@v2"), other_options())
    assert sorted(hub.repos["lab/skills"].refs) == ["main", "v2", "v3"]


def test_each_version_has_its_own_recipe_and_no_edit_is_lost(hub, corridor_run, tmp_path):
    folder = shutil.copytree(corridor_run / "checkpoint", tmp_path / "mine")
    recipe = (folder / "recipe.toml").read_bytes()

    def publish(version):
        (folder / "recipe.toml").write_bytes(recipe + b"# Attempt %d" % version)
        load(folder).push_to_hub("lab/skills", version=version)

    for version in (1, 2):
        publish(version)
    repo = hub.repos["lab/skills"]
    assert [repo.files(tag)["recipe.toml"][-1:] for tag in ("v1", "v2")] == [b"1", b"2"]
    repo.commit(repo.files() | {"recipe.toml": recipe + b"# Edited on the Hub"})
    with pytest.raises(OptionZooError, match="recipe.toml would replace one that was edited"):
        publish(3)
    assert repo.files()["recipe.toml"].endswith(b"Hub")
    assert "v3" not in repo.refs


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
    with pytest.raises(OptionZooError, match="not in the cache"):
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


def refusing(hub, *answer, only=""):
    def refuse(method, path):
        if only in path:
            raise Refusal(*answer)

    hub.before_request = refuse


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_cached_model_loads_after_one_refused_request(hub, status, caplog):
    load(source := left_and_right().push_to_hub("lab/skills"))
    refusing(hub, status)
    hub.requests.clear()
    assert same_tensors(load(source), left_and_right())
    assert len(hub.requests) == 1
    assert "using the cached" in caplog.text
    with pytest.raises(OptionZooError, match=f"not in the cache.*{status}.*later"):
        load("hf://lab/other")


def test_a_cached_model_loads_while_the_hub_has_not_answered(hub, monkeypatch):
    load(source := left_and_right().push_to_hub("lab/skills"))
    monkeypatch.setattr("option_zoo.storage.hub.PATIENCE_WITH_A_COPY", 0.05)
    loaded, answered = threading.Event(), []
    hub.before_request = lambda method, path: answered.append(loaded.wait(60))
    assert same_tensors(load(source), left_and_right())
    assert answered == []
    loaded.set()


def test_a_failed_update_leaves_the_cached_model_in_use(hub):
    left_and_right().push_to_hub("lab/skills")
    load("hf://lab/skills")
    other_options().push_to_hub("lab/skills", version=2)
    refusing(hub, 503, only="model.safetensors")
    assert [load("hf://lab/skills").version for _ in range(2)] == [1, 1]
    hub.before_request = lambda method, path: None
    assert load("hf://lab/skills").version == 2


@pytest.mark.parametrize("only", ["", "/resolve/"])
@pytest.mark.parametrize(
    ("answer", "message"),
    [((403, "GatedRepo"), "is gated"), ((401, "GatedRepo"), "is gated"), ((403,), "refused .403")],
)
def test_a_refusal_names_its_cause(hub, answer, message, only):
    left_and_right().push_to_hub("lab/skills")
    hub.clear_cache()
    refusing(hub, *answer, only=only)
    with pytest.raises(OptionZooError, match=message):
        load("hf://lab/skills")


def test_a_checkpoint_is_never_loaded_without_its_documents(hub, corridor_run, tmp_path):
    source = load(corridor_run / "checkpoint").push_to_hub("lab/skills")
    refusing(hub, 503, only="recipe.toml")
    for _ in range(2):  # What the first attempt has cached does not count as a copy.
        with pytest.raises(OptionZooError, match="recipe.toml.*503.*later"):
            load(source)
    hub.before_request = lambda method, path: None
    load(source).save(tmp_path)
    assert (tmp_path / "recipe.toml").is_file()


@pytest.mark.parametrize(
    ("licence", "recorded"),
    [("MIT", "license: mit"), ("Apache 2.0", "apache-2.0"), ("Our Lab's", "name: our-lab-s")],
)
@pytest.mark.parametrize("env", ["cheetah:make", "my lab/a/Ünï-v0"])
def test_a_card_is_one_that_the_hub_accepts(hub, tmp_path, env, licence, recorded):
    load("taxi-famp-4opt").save(folder := tmp_path / "taxi")
    results, recipe = json.loads((folder / "results.json").read_bytes()), {"license": licence}
    results["protocol"]["env"] = env
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "recipe.toml").write_text(tomli_w.dumps({"card": recipe}))
    load(folder).push_to_hub("lab/taxi")
    card = hub.repos["lab/taxi"].files()["README.md"].decode()
    assert recorded in card
    assert "model-index" in card


def test_every_bundled_card_is_one_that_the_hub_accepts():
    cards = [folder / "README.md" for each in bundled().values() for folder in each.values()]
    assert len(cards) > 10
    assert {error for card in cards for error in card_errors(card.read_text("utf-8"))} == set()
    assert len(list(card_errors("---\nlicense: MIT\n---"))) == 1


def test_a_refused_card_leaves_no_repo(hub, monkeypatch):
    monkeypatch.setattr("option_zoo.storage.card._metadata", lambda *_: {"license": "MIT"})
    with pytest.raises(OptionZooError, match="refuses its card.*license"):
        left_and_right().push_to_hub("lab/skills")
    assert hub.repos == {}


@pytest.mark.parametrize("name", ["model.safetensors", "ppo/agent.zip", "results.json"])
def test_another_librarys_files_are_safe_without_a_config(hub, name):
    hub.add("lab/theirs", {name: b"theirs"})
    with pytest.raises(OptionZooError, match=f"Cannot publish over.*holds {name}"):
        left_and_right().push_to_hub("lab/theirs")
    assert hub.repos["lab/theirs"].files() == {name: b"theirs"}


def test_a_card_that_a_person_wrote_stays(hub):
    hub.add("lab/blank", {"README.md": b"---\nlicense: mit\n---\n", ".gitattributes": b""})
    left_and_right().push_to_hub("lab/blank")
    repo = hub.repos["lab/blank"]
    repo.commit(repo.files() | {"README.md": repo.files()["README.md"] + b"Cite us."})
    hub.add("lab/told", {"README.md": b"Cite us."})
    for name in ("lab/blank", "lab/told"):
        with pytest.warns(OptionZooWarning, match="README.md.*left alone"):
            other_options().push_to_hub(name, version=2)
        assert hub.repos[name].files()["README.md"].endswith(b"Cite us.")
    assert b"option_zoo.load" in repo.files()["README.md"]


def test_visibility_is_the_owners_default_unless_it_is_given(hub, cli):
    hub.default_visibility = "private"
    left_and_right().push_to_hub("lab/a")
    left_and_right().push_to_hub("lab/b", private=False)
    cli("publish", "taxi-famp-4opt", "lab/c")
    cli("publish", "taxi-famp-4opt", "lab/d", "--public")
    assert [repo.private for repo in hub.repos.values()] == [True, False, True, False]
