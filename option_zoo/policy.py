"""Options together with a high-level policy for one task."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from option_zoo.base import Array, OptionZooError, warn, whole_number
from option_zoo.base.paths import Source, user_path
from option_zoo.base.process import own_settings, usual_arithmetic
from option_zoo.base.seeds import evaluation_generator
from option_zoo.export import wiring
from option_zoo.export.controller import Controller
from option_zoo.export.wiring import PerActuator
from option_zoo.learning.view import Modelled, PolicyView
from option_zoo.rollout.binding import bind
from option_zoo.rollout.collapse import with_findings
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.evaluation import Evaluation, evaluate
from option_zoo.rollout.fields import Bounds, Fields
from option_zoo.rollout.fitting import Accepted
from option_zoo.rollout.input_check import InputCheck
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.rollout.repeats import check_repeats, counting_repeats
from option_zoo.runtime.actor import Actor, Noises, Steer
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.ops import Given
from option_zoo.runtime.spec.config import Config
from option_zoo.storage.folder import CONTROLLER
from option_zoo.storage.parsing import read_bytes
from option_zoo.storage.weights import read_model, write_model
from option_zoo.storage.zoo import locate

if TYPE_CHECKING:
    from option_zoo.methods import AnyMethod


class Adaptable(Modelled):
    """What options and policies have in common."""

    def adapt(
        self,
        env: AnyEnv,
        *,
        episodes: int | None = None,
        steps: int | None = None,
        seed: int | None = 0,
        method: "AnyMethod" = None,
        fields: Fields | None = None,
        bounds: Bounds | None = None,
        max_episode_steps: int | None = None,
        control_period: float | None = None,
        action_limits: str | None = None,
        progress: bool = True,
        callback: Callable[[dict[str, Any]], object] | None = None,
    ) -> "Policy":
        """Learn a high-level policy for `env` over these options, which stay as they are.

        A policy goes on from where it is, and returns a further adapted copy. No method of ours
        hands back a policy that seems worse than the start: it keeps the start, and warns.

        Args:
            env: An `Env` or a `VectorEnv`. It is stepped as it is, wrappers included.
            episodes: The budget in episodes; by default, the method's or the checkpoint's.
            steps: The budget in environment steps, in place of `episodes`.
            seed: Seeds the resets and the sampling. None draws a fresh seed.
            method: A method's name, or an object with `update(policy, episodes)`. By default, the
                checkpoint's own where it suits the task, and otherwise "general".
            fields: What the high-level policy reads: field names and Dict keys, or a mapping from
                new names to a slice, a Dict key or `(key, slice)`. Under the name of one of the
                checkpoint's fields, that says where the field is to be found.
            bounds: The range of those values: `(low, high)`, or one such pair for each field.
            max_episode_steps: Cuts episodes at this length.
            control_period: Accepts an environment with this period, in seconds, though the options
                were made for another.
            action_limits: What other action limits mean, where the environment does not tell:
                "clip" if the units are the same, or "rescale" if one range stands for the other.
            progress: Shows a progress bar and a closing line on stderr.
            callback: Called with each new row of `Policy.history`.

        An error or Ctrl-C on the way carries the policy learned so far as `.policy`.
        """
        from option_zoo.adapt.loop import Budget, Request, adapt
        from option_zoo.methods import needs_bounds

        budget = Budget.of(episodes, steps, self.config.adaptation.episodes)
        bound = bind(
            self.config,
            self.hierarchy,
            env,
            fields,
            bounds,
            options_only=True,
            ranged=needs_bounds(method),
            accepted=Accepted(control_period, action_limits),
        )
        if bound.lacking and self.config.history:
            warn(
                f"The observation lacks {', '.join(bound.lacking)}, so the high-level policy "
                "starts afresh."
            )
        request = Request(
            budget, seed, method, bound.chosen, bound.lacking, max_episode_steps, progress, callback
        )
        layout = bound.config.architecture.finding(bound.config.architecture.observation.entries)
        config, hierarchy = bound.config.replace(architecture=layout), bound.hierarchy
        return adapt(Policy(config, hierarchy._replace(architecture=layout)), env, request)


class Policy(Adaptable, PolicyView):
    """Made by `Options.adapt` or `load_policy`. Further learning returns a new policy."""

    def __init__(self, config: Config, hierarchy: Hierarchy) -> None:
        if config.kind == "options":
            config = config.replace(kind="policy", checkpoint_sha256=config.weights_sha256)
        super().__init__(config, hierarchy)
        self._rng = np.random.default_rng()

    def __repr__(self) -> str:
        episodes = self.config.history[-1].episodes if self.config.history else 0
        return f"<Policy on {self.config.name}@v{self.config.version} after {episodes} episodes>"

    @property
    def method(self) -> str:
        """The name of the method that last adapted it, or else the checkpoint's own."""
        return self.config.method or self.config.adaptation.method

    @property
    def history(self) -> list[dict[str, Any]]:
        """A row for each update: `episodes`, `steps` and `surplus_steps` so far, its batch's
        `mean_return` and `success_rate` and, where the batch was a trial, the `policy_return`.
        """
        return [row.model_dump() for row in self.config.history]

    def update(
        self,
        episodes: Episodes | Source | Sequence[Source] | Any,
        *,
        method: "AnyMethod" = None,
        columns: Mapping[Any, str] | None = None,
        reward: Callable[[Mapping[str, Array], Mapping[str, Array]], Any] | None = None,
    ) -> "Policy":
        """A copy after one update on episodes from elsewhere, such as a robot's logs.

        The policy-gradient methods refuse episodes that this very policy did not sample. The policy
        moves only as far as the episodes support.

        Args:
            episodes: `Episodes`; or CSV files, DataFrames, ROS bags with any `.msg` files that they
                need, and folders of those.
            method: As for `adapt`.
            columns: Maps your columns or topics onto ours, as in `{"x": "position_0"}` or
                `{"/odom.pose.pose.position": "position"}`.
            reward: Gives every step's reward from `(now, after)`, which map the names of fields
                and columns to their values before and after each step.
        """
        from option_zoo.adapt.updates import update

        return update(self, episodes, method, columns, reward)

    def evaluate(
        self,
        env: AnyEnv,
        *,
        episodes: int = 10,
        seed: int = 0,
        deterministic: bool = False,
        discount: float = 1.0,
        max_episode_steps: int | None = None,
        compare: bool = False,
        control_period: float | None = None,
        action_limits: str | None = None,
    ) -> Evaluation:
        """Run fresh episodes, reset with `seed`, `seed + 1` and so on.

        `compare` runs them again under a uniform high-level policy, and for each option alone.
        `control_period` and `action_limits` are as for `adapt`.
        """
        accepted = Accepted(control_period, action_limits)
        config, hierarchy, *_ = bind(self.config, self.hierarchy, env, accepted=accepted)

        def run(steer: Steer | None) -> Evaluation:
            actor = Actor(
                hierarchy, None if deterministic else evaluation_generator(seed), steer=steer
            )
            return evaluate(actor, env, episodes, seed, discount, max_episode_steps)

        with own_settings():
            with counting_repeats(env) as calls:
                result = run(None)
            check_repeats(config.name, config.robot, calls.repeats)
            InputCheck(hierarchy).of_episodes(result.episodes)
            return with_findings(
                result, hierarchy, run if compare else None, evaluation_generator(seed)
            )

    def seed(self, seed: int) -> None:
        """Seed the generator with which `predict` samples."""
        self._rng = np.random.default_rng(whole_number("seed", seed))

    @usual_arithmetic()
    def predict(
        self,
        obs: Any,
        state: Array | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Array, Array]:
        """The action and the next state, for one observation or a batch, as in Stable-Baselines3.

        The state remembers the active option: pass it back at the next step. None, or a true
        `episode_start`, begins an episode.
        """
        actor = self._actor
        flat = self._read(obs)[0]
        rows = flat.reshape(-1, flat.shape[-1])
        if np.count_nonzero(finite := np.isfinite(rows)) < rows.size:
            where = actor.observation.describe(np.argwhere(~finite)[0, 1])
            raise OptionZooError(f"The observation is not finite in {where}.")
        self._check.of_rows(rows, state is None)
        state = self._state(state, episode_start, len(rows))
        action = actor.step(rows, state, None if deterministic else self._noise(len(rows)))[0]
        return action.reshape(flat.shape[:-1] + action.shape[1:])[()], state

    @cached_property
    def _read(self) -> Callable[[Any], Array]:
        return self._actor.observation.row_reader()

    @cached_property
    def _check(self) -> InputCheck:
        return InputCheck(self.hierarchy)

    @cached_property
    def _actor(self) -> Actor:
        return Actor(self.hierarchy, None)

    def _state(self, state: Array | None, episode_start: Any, count: int) -> Array:
        """A copy to change."""
        shape, options = (count, self._actor.state_size), range(self._actor.option_count + 1)
        own = np.zeros(shape, np.float32) if state is None else np.array(state, np.float32)
        if own.shape != shape or not all(each in options for each in own[:, 0].tolist()):
            raise OptionZooError(
                f"state must be None or what predict last returned for {count} observations."
            )
        if episode_start is not None:
            if np.size(episode_start) not in (1, count):
                raise OptionZooError(f"episode_start must hold {count} flags, one an observation.")
            own[np.broadcast_to(np.ravel(episode_start).astype(bool), count)] = 0
        return own

    def _noise(self, count: int) -> Noises:
        end, choice, action = self._rng.random((3, count, 1), np.float32)
        if normal := self._actor.action.draws[1]:
            action = self._rng.standard_normal((count, normal), np.float32)
        return Given(end), Given(choice), Given(action)

    def export_onnx(
        self,
        path: Source,
        *,
        actuators: Sequence[str] | None = None,
        fields: Sequence[str] | None = None,
        drop_unread: bool = False,
        action_scale: PerActuator | None = None,
        action_offset: PerActuator | None = None,
        max_action_change: PerActuator | None = None,
        fault_action: PerActuator | str | None = None,
        option_mask: bool = False,
        noise: bool | str = False,
        metadata: Mapping[str, Any] | None = None,
        wrappers_in_controller: bool = False,
    ) -> None:
        """Write the whole controller as one ONNX file, once it has been checked against `predict`.

        With the defaults it equals `predict(deterministic=True)`. Values for actuators are one
        number, a list in the order of `actuators`, or numbers by name.

        Args:
            path: The file to write. An earlier file survives any failure.
            actuators: Their names in the controller's order.
            fields: The observation's fields in the controller's order. Unread ones may be left out.
            drop_unread: Leaves out the fields that nothing reads.
            action_scale: The output is `action_offset + action_scale × action`.
            action_offset: See `action_scale`.
            max_action_change: The most that the output may change in one step.
            fault_action: The output on a fault, or "hold". By default, the neutral action.
                The targets of position servos move there at 4 rad/s.
            option_mask: Adds an input that forbids or forces options.
            noise: Adds an input that samples "options" (their ends and choices) or "all".
            metadata: Your own values, such as gains and units.
            wrappers_in_controller: Says that your code does what the environment's wrappers did.
        """
        from option_zoo.export.write import write_controller

        settings = wiring.ExportOptions(
            actuators=actuators,
            fields=fields,
            drop_unread=drop_unread,
            action_scale=action_scale,
            action_offset=action_offset,
            max_action_change=max_action_change,
            fault_action=fault_action,
            option_mask=option_mask,
            noise=noise,
            metadata=metadata,
            wrappers_in_controller=wrappers_in_controller,
        )
        write_controller(user_path(path), self, settings)

    def export_c(self, path: Source, **options: Any) -> None:
        """Write the same controller as C99, in NAME.c and NAME.h. It takes `export_onnx`'s options.

        Where there is a C compiler, the files are built and checked against `predict` first.
        """
        from option_zoo.export.c.write import write_c

        write_c(user_path(path), self, wiring.ExportOptions(**options))

    def save(self, folder: Source) -> None:
        """Write a self-contained folder, replacing an earlier saved policy but nothing else."""
        write_model(user_path(folder), self.config, self.hierarchy, {})

    def push_to_hub(
        self,
        repo: str,
        *,
        version: int = 1,
        private: bool | None = None,
        onnx: bool | Source = False,
    ) -> str:
        """Publish to OWNER/REPO as one commit and a tag. Returns what to pass to `load_policy`.

        `onnx` adds `controller.onnx`: True for a default export, or the path of your own.
        """
        from option_zoo.storage.publish import publish

        def save(folder: Path) -> None:
            self.save(folder)
            if onnx is True:
                self.export_onnx(folder / CONTROLLER)
            elif onnx is not False:
                data = read_bytes(user_path(onnx))
                if Controller(data, str(onnx)).metadata.policy_id != self.id:
                    raise OptionZooError(
                        f"{onnx} was exported from another policy. Export this one again."
                    )
                (folder / CONTROLLER).write_bytes(data)

        return publish(save, repo, version, private)


def load_policy(source: Source) -> Policy:
    """Load a saved policy. A checkpoint gives its options under its own high-level policy."""
    return Policy(*read_model(locate(source)))
