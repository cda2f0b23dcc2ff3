"""Skills that are trained apart, of which each option is one, under a command if it takes any."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from option_zoo.base import Array, OptionZooError, Schema, suggest
from option_zoo.runtime.features import Select
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.spec.architecture import MOST_OPTIONS, Name
from option_zoo.runtime.spec.commands import CommandRanges
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value, one_of_shared
from option_zoo.runtime.spec.parts import MOST_PARTS, Head, Layout, Network, Stored, register
from option_zoo.runtime.spec.spaces import Float32

CLIP = 10.0  # Of a normalised input.


class Perceptron(Schema):
    """One skill. It reads the repertoire's inputs and then its `command`, if it takes one."""

    hidden: tuple[PositiveInt, ...] = Field(min_length=1, max_length=MOST_PARTS)
    activation: str = "relu"
    scale: Annotated[Float32, Field(gt=0)] = 1
    command: CommandRanges | None = None


class Use(Schema):
    """An option: a skill under a constant command, or under the field of this name."""

    skill: Name
    command: tuple[Float32, ...] | str = ()


@register
class Repertoire(Network):
    """Each skill gives `offset + scale ×` its outputs, which are clipped and not squashed.

    Any fields that hold commands are the last of `inputs`.
    """

    kind: Literal["repertoire"] = "repertoire"
    skills: dict[Name, Perceptron] = Field(min_length=1, max_length=MOST_PARTS)
    options: tuple[Use, ...] = Field(min_length=1, max_length=MOST_OPTIONS)
    offset: tuple[Float32, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _read_commands(cls, data: Any) -> Any:
        """Whoever names a field as a command need not list it among the inputs."""
        uses, inputs = (data.get(x) if isinstance(data, dict) else 0 for x in ("options", "inputs"))
        if not (isinstance(uses, list | tuple) and isinstance(inputs, list | tuple)):
            return data
        commands = (dict(x).get("command") for x in uses if isinstance(x, dict | Use))
        fields = dict.fromkeys(x for x in commands if isinstance(x, str))
        last = [Select(fields=(name,)) for name in fields]
        listed = [*last, *(each.model_dump(mode="json") for each in last)]
        listed += [each.model_dump() for each in last]
        return data | {"inputs": [*(x for x in inputs if x not in listed), *last]}

    @model_validator(mode="after")
    def _commands_fit(self) -> Self:
        for use in self.options:
            if use.skill not in self.skills:
                raise ValueError(f"unknown skill {use.skill!r}. {suggest(use.skill, self.skills)}")
            if (ranges := self.skills[use.skill].command) is None:
                if use.command != ():
                    raise ValueError(f"the skill {use.skill!r} takes no command")
            elif not isinstance(use.command, str):
                try:
                    ranges.check(np.array(use.command))
                except OptionZooError as error:
                    raise ValueError(f"for the skill {use.skill!r}, {error}") from None
        for name in self.skills.keys() - {use.skill for use in self.options}:
            raise ValueError(f"no option uses the skill {name!r}")
        return self

    def mlp(self, skill: str) -> Mlp:
        own = self.skills[skill]
        shape = {"hidden": own.hidden, "activation": own.activation}
        return Mlp(inputs=self.inputs, normalize=True, clip=CLIP, **shape)

    @property
    def _command_fields(self) -> dict[str, int]:
        """Their sizes."""
        ranges = map(self.command_ranges, range(len(self.options)))
        pairs = zip((use.command for use in self.options), ranges, strict=True)
        return {name: each.size for name, each in pairs if each and isinstance(name, str)}

    @property
    def sensed(self) -> tuple[Any, ...]:
        """The inputs that every skill reads."""
        return self.inputs[: len(self.inputs) - len(self._command_fields)]

    def input_size(self, layout: Layout) -> int:
        size = super().input_size(layout)
        for copy, use in enumerate(self.options):
            ranges, name = self.command_ranges(copy), use.command
            if ranges and isinstance(name, str) and layout.observation.count(name) != ranges.size:
                raise ValueError(f"the field {name!r} must hold a command of {ranges.size} values")
        return size

    def driving(self, head: Head) -> Head:
        return head.unsquashed(self.offset if any(self.offset) else ())

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        if len(self.options) != copies:
            raise ValueError(f"options must give a skill for each of {copies} options")
        if len(self.offset) not in (0, outputs):
            raise ValueError(f"offset must give {outputs} numbers")
        tensors: dict[str, Stored] = {}
        sensed = inputs - sum(self._command_fields.values())
        for skill, each in self.skills.items():
            width = sensed + (each.command.size + 1 if each.command else 0)
            own = self.mlp(skill).stored(width, outputs, 1)
            tensors |= {f"{skill}_{name}": stored for name, stored in own.items()}
        return tensors

    def tensors_of(self, skill: str, tensors: Tensors) -> dict[str, Value]:
        return {name: tensors[f"{skill}_{name}"] for name in self.mlp(skill).stored(1, 1, 1)}

    def command_ranges(self, copy: int) -> CommandRanges | None:
        return self.skills[self.options[copy].skill].command

    def command_field(self, copy: int, layout: Layout) -> str | None:
        return command if isinstance(command := self.options[copy].command, str) else None

    def constant_command(self, copy: int) -> tuple[float, ...]:
        return () if isinstance(command := self.options[copy].command, str) else command

    def skill_of(self, copy: int) -> int:
        return [use.skill for use in self.options].index(self.options[copy].skill)

    def commanded(self, copy: int, command: tuple[float, ...] | str, layout: Layout) -> Self:
        return self.replace(options=(*self.options, self.options[copy].replace(command=command)))

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        first = next(iter(self.skills))
        ranges = self.skills[first].command
        sensed = tensors[f"{first}_mean"].shape[0] - (ranges.size + 1 if ranges else 0)
        runs = {skill: self._skill(ops, skill, tensors, sensed) for skill in self.skills}
        commands = [self._command(ops, use, sensed) for use in self.options]
        skills = [runs[use.skill] for use in self.options]
        return one_of_shared(ops, commands, skills, [lambda action: action] * len(skills))

    def _command(self, ops: Ops, use: Use, sensed: int) -> Function:
        """f(features): the option's command, or None."""
        if isinstance(use.command, str):
            sizes = self._command_fields
            start = sensed + sum(list(sizes.values())[: list(sizes).index(use.command)])
            return ops.columns(range(start, start + sizes[use.command]))
        if not use.command:
            return lambda x: None
        column, zero, values = ops.columns([0]), ops.constant(0), ops.constant(use.command)
        return lambda x: column(x) * zero + values

    def _skill(self, ops: Ops, skill: str, tensors: Tensors, sensed: int) -> Function:
        """f(features, command): its action."""
        mlp, own, each = self.mlp(skill), self.tensors_of(skill, tensors), self.skills[skill]
        layers = {k: v[0] if "weight" in k else v for k, v in own.items()}
        prepare, run = mlp.prepare(ops, own), mlp.perceptron(ops, layers)
        take, shown = ops.columns(range(sensed)), each.command and each.command.shown(ops)
        scale, offset = ops.constant(each.scale), ops.constant(self.offset or 0)

        def act(x: Value, command: Value) -> Value:
            x = ops.concat([take(x), shown(command)]) if shown else take(x)
            return run(prepare(x)) * scale + offset

        return act

    def example(self, rng: np.random.Generator, count: int, tensors: Tensors) -> Array | None:
        skill, sizes = next(iter(self.skills)), self._command_fields
        typical: Any = self.mlp(skill).example(rng, count, self.tensors_of(skill, tensors))
        ranges = self.skills[skill].command
        sensed = typical[:, : -ranges.size - 1] if ranges else typical
        return np.hstack([sensed, rng.normal(size=(count, sum(sizes.values())))])

    def describe(self) -> str:
        return "; ".join(
            f"{name}: {self.mlp(name).describe()}" + ", under a command" * bool(each.command)
            for name, each in self.skills.items()
        )
