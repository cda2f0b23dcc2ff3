"""One skill of a repertoire as a model of its own, with a single option, for a phase to train."""

from typing import Literal

import torch

from option_zoo.base import OptionZooError, suggest
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.repertoire import Repertoire
from option_zoo.runtime.shared import Shared
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.commands import CommandRanges
from option_zoo.runtime.spec.ops import Function, Ops, Tensors
from option_zoo.runtime.spec.parts import Feature, Layout
from option_zoo.runtime.terminations import FixedLength


class Command(Feature):
    """A command that whoever assigns it writes into the state. No checkpoint holds this kind."""

    kind: Literal["command"] = "command"
    ranges: CommandRanges

    def size(self, layout: Layout) -> int:
        return self.ranges.size + 1

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"command": self.ranges.size}

    def build(self, ops: Ops, layout: Layout) -> Function:
        read, shown = ops.columns(layout.slots_of(self)["command"]), self.ranges.shown(ops)
        return lambda seen: shown(read(seen))

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        read = ops.columns(layout.slots_of(self)["command"])
        return lambda seen, action, option: read(seen)


class OneSkill:
    """`model` starts as a copy. `options` are the skill's in the whole, with constant commands."""

    def __init__(self, whole: OptionsModel, skill: str) -> None:
        layout, network = whole.architecture, whole.architecture.sub_policy
        if not isinstance(network, Repertoire):
            raise OptionZooError("skill needs sub-policies of the kind 'repertoire'.")
        if skill not in network.skills:
            raise OptionZooError(f"Unknown skill {skill!r}. {suggest(skill, network.skills)}")
        self._whole, self._skill, self._network = whole, skill, network
        self._rows = [i for i, use in enumerate(network.options) if use.skill == skill]
        self.options = [i for i in self._rows if network.command_field(i, layout) is None]
        self.commands = [network.constant_command(i) for i in self.options]
        self.ranges = network.skills[skill].command
        self.model = OptionsModel(Hierarchy.new(self._architecture(layout)))
        self.model.to(next(whole.parameters()).device)
        self.model.sub_policy.load_state_dict(self._tensors(), strict=False)

    def _architecture(self, layout: Architecture) -> Architecture:
        network, name = self._network, layout.option_names[self._rows[0]]
        inputs = (*network.sensed, *([Command(ranges=self.ranges)] if self.ranges else []))
        shape = dict(network.mlp(self._skill)) | {"kind": "shared", "inputs": inputs}
        scale = network.skills[self._skill].scale
        return layout.replace(
            option_names=(name,),
            sub_policy=Shared(**shape, vectors=((0,),), scale=scale, offset=network.offset),
            termination=FixedLength(steps=1),
            high_level=Mlp(inputs=inputs[:1]),
            chooser={"kind": "plain"},
            postures=None,
            rate_limits={k: v for k, v in layout.rate_limits.items() if k == name},
        )

    @property
    def command_columns(self) -> range:
        """Where the command goes, in what the networks see."""
        if self.ranges is None:
            return range(0)
        return self.model.architecture.slots_of(Command(ranges=self.ranges))["command"]

    def _tensors(self) -> dict[str, torch.Tensor]:
        return self._network.tensors_of(self._skill, self._whole.sub_policy.state_dict())

    @torch.no_grad()
    def hand_back(self) -> None:
        own = self.model.sub_policy.state_dict()
        for name, tensor in self._tensors().items():
            tensor.copy_(own[name])
        assert self._whole.log_std is not None and self.model.log_std is not None
        self._whole.log_std[self._rows] = self.model.log_std
