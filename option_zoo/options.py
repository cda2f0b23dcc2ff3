"""Trained options, frozen."""

import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from option_zoo.base import OptionZooError, whole_number
from option_zoo.base.paths import Source, user_path
from option_zoo.base.process import own_settings, torch_defaults
from option_zoo.commanding import with_commands
from option_zoo.importers.skill import SingleOption
from option_zoo.planning.plan import Job, plan
from option_zoo.planning.rewards import Reward
from option_zoo.planning.survey import STEPS, survey
from option_zoo.policy import Adaptable, Policy
from option_zoo.rollout.binding import bind
from option_zoo.rollout.fitting import Accepted
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.rollout.option_env import OptionEnv
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.spec.config import Config
from option_zoo.storage.card import render_card
from option_zoo.storage.folder import CARD, read_documents
from option_zoo.storage.weights import read_model, write_model
from option_zoo.storage.zoo import locate

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributions import Distribution


class Options(Adaptable):
    """Sub-policies and terminations, and the high-level policy from which adaptation starts."""

    def __init__(
        self, config: Config, hierarchy: Hierarchy, documents: Mapping[str, bytes] | None = None
    ) -> None:
        super().__init__(config, hierarchy)
        self.name, self.version = config.name, config.version
        self._documents = documents or {}

    def __repr__(self) -> str:
        return f"<Options {self.name}@v{self.version}: {', '.join(self.option_names)}>"

    @property
    def _license(self) -> str | None:
        stated = re.search(rb"^license: (.+)$", self._documents.get(CARD, b""), re.MULTILINE)
        return super()._license or (stated and stated[1].decode(errors="replace").strip())

    def option(self, name: str) -> SingleOption:
        """One of the options, as a source for `from_policies`."""
        return SingleOption(self, name)

    def with_commands(self, commands: Mapping[str, Any], *, like: str | None = None) -> "Options":
        """A copy with one more option for each command. It needs no training.

        Args:
            commands: By the new option's name: constants, or the name of the field that holds the
                command. Constants must lie in the skill's ranges, and a field is clipped to them.
            like: An option of the commanded skill, where there are several such skills.
        """
        config, hierarchy = with_commands(self.config, self.hierarchy, commands, like)
        return Options(config, hierarchy, {CARD: render_card(config, {}, None).encode()})

    def as_env(
        self,
        env: gym.Env[Any, Any],
        *,
        deterministic: bool = False,
        control_period: float | None = None,
        action_limits: str | None = None,
    ) -> gym.Env[Any, Any]:
        """`env` with the options as its actions: one step runs one option to its end.

        The reward is the sum over those steps. `info` gives `option_length` and `option_rewards`.
        `control_period` and `action_limits` are as for `adapt`.
        """
        if isinstance(env, gym.vector.VectorEnv):
            raise OptionZooError("as_env takes one Env. Wrap each, then put them in a VectorEnv.")
        accepted = Accepted(control_period, action_limits)
        bound = bind(self.config, self.hierarchy, env, options_only=True, accepted=accepted)
        return OptionEnv(env, bound.hierarchy, deterministic)

    def survey(
        self,
        env: AnyEnv,
        *,
        steps: int = STEPS,
        hold: int | None = None,
        seed: int = 0,
        action_limits: str | None = None,
    ) -> "Options":
        """A copy with a skill model, which says how each option moves the robot, for `plan`.

        Args:
            env: The robot on an open floor. It must observe `achieved_goal` or `position` and, if
                the options move it in its own frame, `heading`. Its rewards are not read.
            steps: The budget, which is spent on options that are chosen at random.
            hold: The steps that a plan's decisions are to last. By default, those of 0.24 s.
            seed: Seeds the resets and the choices.
            action_limits: As for `adapt`.
        """
        accepted = Accepted(None, action_limits)
        bound = bind(self.config, self.hierarchy, env, options_only=True, accepted=accepted)
        with own_settings():
            skills = survey(bound.hierarchy, env, steps, hold, whole_number("seed", seed))[0]
        return Options(self.config.replace(skills=skills), self.hierarchy, self._documents)

    def plan(
        self,
        env: AnyEnv,
        *,
        walls: Source | None = None,
        rays: Any = None,
        clearance: float | None = None,
        reward: Reward | None = None,
        bounds: tuple[Any, Any] | None = None,
        seed: int = 0,
        action_limits: str | None = None,
        progress: bool = True,
    ) -> Policy:
        """A policy that is worked out from the skill model. `env` is never reset or stepped.

        It goes to `desired_goal`, faces `desired_heading` if that is observed, and stays there.

        Args:
            env: Gives the spaces. It must observe what `survey` needs.
            walls: The YAML file of a ROS map, beside its image. The policy goes round its walls.
            rays: The angles of the rays of `ranges`, in radians anticlockwise from ahead. The
                policy goes round whatever they show, which takes about a minute of practice.
            clearance: How far the robot's centre is to keep from either. By default, its radius.
            reward: What to earn, in place of going to the goal: each step's reward from
                `(now, after)`, which map the fields of the pose and the goal to arrays.
            bounds: `(low, high)` of the positions that matter to a `reward` that reads no goal.
            seed: Seeds the practice for `rays`.
            action_limits: As for `adapt`.
            progress: Shows a progress bar for that practice, on stderr.
        """
        accepted = Accepted(None, action_limits)
        bound = bind(self.config, self.hierarchy, env, options_only=True, accepted=accepted)
        job = Job(None if walls is None else user_path(walls), rays, clearance, reward, bounds)
        practise = partial(_practise, seed=whole_number("seed", seed), progress=progress)
        with own_settings():
            return Policy(*plan(bound.config, bound.hierarchy, job, practise))

    def action_distribution(self, obs: Any) -> "Distribution":
        """Each option's distribution over actions, with batch shape [observations, options]."""
        return self._ask("action_distribution", obs)

    def termination(self, obs: Any) -> "Tensor":
        """The probability that each option ends, [observations, options]."""
        return self._ask("termination_probability", obs)

    def _ask(self, what: str, obs: Any) -> Any:
        flat = self.config.architecture.observation.flatten(obs)
        batch = self._tensor(flat.reshape(-1, flat.shape[-1]))
        with torch_defaults():
            return getattr(self.model, what)(batch)

    def save(self, folder: Source) -> None:
        """Write a checkpoint folder, replacing an earlier save but nothing else."""
        write_model(user_path(folder), self.config, self.hierarchy, self._documents)

    def push_to_hub(
        self, repo: str, *, version: int | None = None, private: bool | None = None
    ) -> str:
        """Publish to OWNER/REPO as one commit and a tag. Returns what to pass to `load`.

        A version that exists is never changed. By default it is the checkpoint's own. Without
        `private`, a new repo takes its owner's default visibility.
        """
        from option_zoo.storage.publish import publish

        version = whole_number("version", self.version if version is None else version, 1)
        renumbered = Options(self.config.replace(version=version), self.hierarchy, self._documents)
        return publish(renumbered.save, repo, version, private)


def _practise(*plan: Any, **settings: Any) -> Any:
    from option_zoo.learning.detours import with_detours

    with own_settings():
        return with_detours(*plan, **settings)


def load(source: Source) -> Options:
    """Load options by "name" (its newest version), "name@v1", folder, or "hf://owner/repo@v1"."""
    folder = locate(source)
    config, hierarchy = read_model(folder)
    if config.kind == "policy":
        raise OptionZooError(f"{source} is an adapted policy. Open it with load_policy.")
    return Options(config, hierarchy, read_documents(folder))
