"""The flags of `adapt` that say how to adapt, turned into Python's arguments."""

from typing import Any

from option_zoo.base import OptionZooError, parse
from option_zoo.base.importing import imported
from option_zoo.cli.arguments import key_values, words
from option_zoo.policy import Policy
from option_zoo.rollout.fields import typed_place


def method_from(policy: Policy, name: str | None, arguments: list[str] | None) -> Any:
    """One of ours by its name, or the user's as `module:Class`."""
    settings = key_values(arguments)
    if name and ":" in name:
        if (own := imported(name)) is None:
            raise OptionZooError("The module {!r} has no {!r}.".format(*name.split(":", 1)))
        try:
            return own(**settings) if callable(own) or settings else own
        except TypeError as error:
            raise OptionZooError(f"Cannot make the method {name!r}: {error}") from error
    if not settings:
        return name
    from option_zoo.methods import make_rule

    usual = make_rule(policy.config.adaptation, name or policy.method)
    return parse(type(usual), settings, "--method-arg")


def fields_from(flags: list[str] | None) -> dict[str, Any] | None:
    """NAME, NAME=KEY, NAME=START:STOP or NAME=KEY[START:STOP], with commas between them."""
    fields: dict[str, Any] = {}
    for word in (word for flag in flags or () for word in words(flag)):
        name, _, place = map(str.strip, word.partition("="))
        fields[name] = typed_place(place or name)
    return None if flags is None else fields


def bounds_from(flags: list[str] | None) -> Any:
    """LOW,HIGH for all of the fields, or NAME=LOW,HIGH for each. Either end may be a list."""
    if not flags:
        return None
    if len(flags) == 1 and "=" not in flags[0]:
        return key_values([f"all={flags[0]}"])["all"]
    return key_values(flags)


def reading(columns: list[str] | None, reward: str | None) -> dict[str, Any]:
    """`columns` and `reward` for `Policy.update`."""
    pairs = [each.rpartition("=") for text in columns or () for each in words(text)]
    if not all(yours for yours, _, _ in pairs):
        raise OptionZooError(f"--columns takes YOURS=OURS, as in x=position_0, not {columns}.")
    named = {yours.strip(): ours.strip() for yours, _, ours in pairs}
    return {"columns": named or None, "reward": reward_from(reward)}


def reward_from(flag: str | None) -> Any:
    function = imported(flag) if flag and ":" in flag else None
    if flag and function is None:
        raise OptionZooError(f"--reward takes MODULE:FUNCTION, and found none at {flag!r}.")
    return function
