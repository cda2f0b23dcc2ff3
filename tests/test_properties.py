"""Properties that hold for any spaces, networks and damage. Hypothesis draws them, seeded."""

import hashlib
import json
import tempfile
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import KINDS, File, Scripted, make_options, same_tensors, select

from option_zoo import OptionZooError, Policy, load, load_policy
from option_zoo.runtime.spec.spaces import entries_of

FILES = ("config.json", "model.safetensors")
quick = settings(derandomize=True, database=None, deadline=None, max_examples=30)

names = st.text("abc_é $/", min_size=1, max_size=4)
shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
discretes = st.builds(gym.spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3))
boxes = st.builds(gym.spaces.Box, st.just(-3), st.just(3), shapes, st.sampled_from(["f4", "f8"]))
parts = boxes | discretes
observation_spaces = parts | st.dictionaries(names, parts, min_size=1, max_size=3).map(
    gym.spaces.Dict
)
limits = st.sampled_from([(-1, 1), (2, 6), (-np.inf, np.inf), (0, np.inf)])
action_spaces = discretes | st.lists(limits, min_size=1, max_size=3).map(
    lambda pairs: gym.spaces.Box(*np.float32(pairs).T)
)


@st.composite
def worlds(draw):
    """An environment, and random options that read random fields of it."""
    env = Scripted(draw(observation_spaces), draw(action_spaces))
    fields = {}
    for name in draw(st.lists(names, min_size=1, max_size=3, unique=True)):
        entry = draw(st.sampled_from(entries_of(env.observation_space)))
        start = draw(st.integers(0, entry.size - 1))
        fields[name] = {
            "key": entry.key,
            "start": start,
            "stop": draw(st.integers(start + 1, entry.size)),
        }
    networks = st.builds(
        lambda read, **rest: select(*read, **rest),
        st.lists(st.sampled_from(sorted(fields)), min_size=1, max_size=2),
        hidden=st.lists(st.integers(1, 4), max_size=2),
        activation=st.sampled_from(["tanh", "relu"]),
        bias=st.booleans(),
        normalize=st.booleans(),
    )
    return env, make_options(
        env,
        count=draw(st.integers(1, 4)),
        seed=draw(st.integers(0, 99)),
        blend=draw(st.booleans()),
        fields=fields,
        sub_policy=draw(networks),
        high_level=draw(networks),
        termination=draw(
            networks | st.builds(dict, kind=st.just("fixed"), steps=st.integers(1, 3))
        ),
    )


def observations(env, count):
    env.observation_space.seed(0)
    return [env.observation_space.sample() for _ in range(count)]


@quick
@given(worlds())
def test_flattening_agrees_with_gymnasium_and_fields_find_their_values(world):
    env, options = world
    spec, space = options.config.architecture.observation, env.observation_space
    (obs,) = observations(env, 1)
    flat = spec.flatten(obs)
    np.testing.assert_allclose(flat, gym.spaces.flatten(space, obs), rtol=1e-6)
    for name, field in spec.fields.items():
        own = gym.spaces.flatten(
            *((space[field.key], obs[field.key]) if field.key else (space, obs))
        )
        np.testing.assert_allclose(
            flat[spec.columns(name)], own[field.start : field.stop], rtol=1e-6
        )
    assert [column for run in spec.partition().values() for column in run] == list(range(spec.size))


@quick
@given(worlds())
def test_saving_and_loading_changes_nothing(world):
    options = world[1]
    with tempfile.TemporaryDirectory() as folder:
        options.save(Path(folder))
        loaded = load(Path(folder))
    assert loaded.config == options.config
    assert same_tensors(loaded, options)


@quick
@given(worlds())
def test_the_controller_follows_predict_within_the_action_space(world):
    env, options = world
    policy, state = Policy(options.config, options.hierarchy), None
    with tempfile.TemporaryDirectory() as folder:
        policy.export_onnx(Path(folder) / "c.onnx")
        file = File(Path(folder) / "c.onnx")
    for obs in observations(env, 12):
        action, state = policy.predict(obs, state, deterministic=True)
        found = file(gym.spaces.flatten(env.observation_space, obs))
        assert env.action_space.contains(action)
        assert found["option"] == state[0, 0] - 1
        np.testing.assert_allclose(found["action"], np.ravel(action), atol=1e-4, rtol=1e-4)


def places(value):
    """Every (container, key) within a config."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@cache
def saved(kind):
    """An environment, and the two files of options for it."""
    env, options = KINDS[kind]()
    with tempfile.TemporaryDirectory() as folder:
        options.save(Path(folder))
        return env, *(Path(folder, name).read_bytes() for name in FILES)


def outcome_of(env, folder, *files):
    """Whether these files are refused. If they load, they must also work."""
    for name, data in zip(FILES, files, strict=True):
        (folder / name).write_bytes(data)
    try:
        policy = load_policy(folder)
    except OptionZooError:
        return "refused"
    action = policy.predict(observations(env, 1)[0], deterministic=True)[0]
    assert np.shape(action) == env.action_space.shape
    assert np.isfinite(action).all()
    return "acts"


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_config_is_refused_or_acts(kind, tmp_path):
    env, text, weights = saved(kind)
    outcomes = set()

    @settings(quick, max_examples=50)
    @given(st.integers(0, len(places(json.loads(text))) - 1), json_values)
    def damage(where, value):
        config = json.loads(text)
        container, key = places(config)[where]
        container[key] = value
        outcomes.add(outcome_of(env, tmp_path, json.dumps(config).encode(), weights))

    damage()
    assert "refused" in outcomes
    harmless = json.loads(text) | {"description": "Other words."}
    assert outcome_of(env, tmp_path, json.dumps(harmless).encode(), weights) == "acts"


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_weights_with_a_matching_checksum(kind, tmp_path):
    env, text, weights = saved(kind)
    header_end = 8 + int.from_bytes(weights[:8], "little")

    def outcome_with(data):
        old, new = (hashlib.sha256(each).hexdigest().encode() for each in (weights, data))
        return outcome_of(env, tmp_path, text.replace(old, new), data)

    @settings(quick, max_examples=50)
    @given(st.integers(0, len(weights) - 5), st.integers(0, 4), st.binary(max_size=4))
    def damage(where, removed, added):
        outcome = outcome_with(weights[:where] + added + weights[where + removed :])
        if len(added) != removed and where >= header_end:
            assert outcome == "refused"

    damage()
    nudged = bytearray(weights)
    nudged[header_end] ^= 1  # The last bit of the first value.
    assert outcome_with(bytes(nudged)) == "acts"
