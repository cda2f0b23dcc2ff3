"""Options together with a high-level policy for one task."""

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from option_zoo.account import with_account
from option_zoo.arrays import Array
from option_zoo.binding import Bounds, Fields, bind
from option_zoo.determinism import evaluation_generator, one_thread
from option_zoo.episodes import Episodes
from option_zoo.errors import OptionZooError, whole_number
from option_zoo.evaluation import Evaluation, evaluate
from option_zoo.model.actor import Actor, Steer
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.networks import Weights
from option_zoo.model.spaces import BoxAction
from option_zoo.model.step import Noise, step
from option_zoo.robot import AnyEnv
from option_zoo.storage.config import Config, HistoryRow
from option_zoo.storage.weights import check_tensors, digest, read_model, write_model
from option_zoo.storage.zoo import Source, locate

if TYPE_CHECKING:
    from option_zoo.export.wiring import PerActuator
    from option_zoo.methods import Method
    from option_zoo.methods.settings import Settings


class Policy:
    """Made by `Options.adapt` or `load_policy`. Further learning returns a new policy."""

    def __init__(self, config: Config, model: OptionsModel) -> None:
        if config.kind == "options":
            config = config.replace(kind="policy", checkpoint_sha256=config.weights_sha256)
        self.config = config
        self.model = copy.deepcopy(model).requires_grad_(False)
        self.option_names = config.architecture.option_names
        self._rng = np.random.default_rng()

    def __repr__(self) -> str:
        episodes = self.config.history[-1].episodes if self.config.history else 0
        return f"<Policy on {self.config.name}@v{self.config.version} after {episodes} episodes>"

    @property
    def id(self) -> str:
        """A short hash of the weights, by which logs name the policy that made them."""
        return f"p-{digest(self.model)[:12]}"

    @property
    def history(self) -> list[dict[str, Any]]:
        """A row for each update: `episodes`, `steps` and `surplus_steps` so far; `mean_return`."""
        return [row.model_dump() for row in self.config.history]

    def adapt(
        self,
        env: AnyEnv,
        *,
        episodes: int | None = None,
        steps: int | None = None,
        seed: int | None = 0,
        method: "str | Method | Settings | None" = None,
        fields: Fields | None = None,
        bounds: Bounds | None = None,
        max_episode_steps: int | None = None,
        progress: bool = True,
        callback: Callable[[dict[str, Any]], object] | None = None,
    ) -> "Policy":
        """A further adapted copy. The arguments are those of `Options.adapt`."""
        from option_zoo.adapt import Budget, adapt

        budget = Budget.of(episodes, steps, self.config.adaptation.episodes)
        with torch.inference_mode(False), torch.enable_grad():
            start = Policy(*bind(self.config, self.model, env, fields, bounds))
            return adapt(start, env, budget, seed, method, max_episode_steps, progress, callback)

    def update(
        self,
        episodes: Episodes | Source | Sequence[Source],
        *,
        method: "str | Method | Settings | None" = None,
    ) -> "Policy":
        """A copy after one update on episodes from elsewhere, such as a robot's log files.

        The policy-gradient methods refuse episodes that this very policy did not sample.
        """
        from option_zoo.adapt import update

        with torch.inference_mode(False), torch.enable_grad():
            return update(Policy(self.config, self.model), episodes, method)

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
    ) -> Evaluation:
        """Run fresh episodes, reset with `seed`, `seed + 1` and so on.

        `compare` runs them again under a uniform high-level policy, and for each option alone.
        """
        model = bind(self.config, self.model, env)[1]

        def run(steer: Steer | None) -> Evaluation:
            actor = Actor(model, None if deterministic else evaluation_generator(seed), steer=steer)
            return evaluate(actor, env, episodes, seed, discount, max_episode_steps)

        with one_thread():
            return with_account(
                run(None), model, run if compare else None, evaluation_generator(seed)
            )

    def seed(self, seed: int) -> None:
        """Seed the generator with which `predict` samples."""
        self._rng = np.random.default_rng(whole_number("seed", seed))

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
        spec, space = self.config.architecture.observation, self.config.architecture.action
        flat = spec.flatten(obs)
        rows = torch.tensor(flat.reshape(-1, spec.size))
        if not rows.isfinite().all():
            column = int((~rows.isfinite()).nonzero()[0, 1])
            raise OptionZooError(f"The observation is not finite in {spec.describe(column)}.")
        memory = self._memory(state, episode_start, len(rows))
        result = step(self.model, rows, memory, None if deterministic else self._noise(len(rows)))
        shape = space.shape if isinstance(space, BoxAction) else ()
        action = result.action.numpy().reshape((*flat.shape[:-1], *shape))
        return action[()], result.state.numpy()

    def _memory(self, state: Array | None, episode_start: Any, count: int) -> Tensor:
        memory = np.zeros((count, self.config.architecture.state_size), np.float32)
        if np.size(episode_start) not in (1, count):
            raise OptionZooError(f"episode_start must hold {count} flags, one an observation.")
        if state is not None:
            options = np.arange(self.model.count + 1)
            if np.shape(state) != memory.shape or not np.isin(np.array(state)[:, 0], options).all():
                raise OptionZooError(
                    f"state must be None or what predict last returned for {count} observations."
                )
            memory[:] = state
            memory[np.broadcast_to(np.ravel(episode_start).astype(bool), count)] = 0
        return torch.from_numpy(memory)

    def _noise(self, count: int) -> Noise:
        space = self.config.architecture.action
        end, choice, action = self._rng.random((3, count), np.float32)
        if isinstance(space, BoxAction):
            action = self._rng.standard_normal((count, space.size), np.float32)
        return Noise(*map(torch.from_numpy, (end, choice, action)))

    def high_level_weights(self) -> dict[str, Tensor]:
        """A copy of the tensors that adaptation changes."""
        return {name: value.clone() for name, value in self.model.high_level.weights().items()}

    def option_logits(self, observations: Array, weights: Weights | None = None) -> Tensor:
        """The high-level logits [N, K] of flat observations [N, D]; differentiable in `weights`."""
        obs = self.model.with_waypoints(torch.as_tensor(observations, dtype=torch.float32))
        return self.model.high_level.rows(obs, torch.zeros(len(obs), dtype=torch.long), weights)

    def _after_update(self, weights: Weights | OptionsModel, row: HistoryRow) -> "Policy":
        config = self.config.replace(history=(*self.config.history, row))
        problem = "The method's update cannot be used"
        if isinstance(weights, OptionsModel):
            check_tensors(weights.state_dict(), weights.state_dict(), problem)
            return Policy(config.replace(architecture=weights.architecture), weights)
        updated = Policy(config, self.model)
        own = updated.model.high_level.weights()
        check_tensors(weights, own, problem)
        for name, value in weights.items():
            own[name].copy_(value.detach())
        return updated

    def export_onnx(
        self,
        path: Source,
        *,
        actuators: Sequence[str] | None = None,
        fields: Sequence[str] | None = None,
        drop_unread: bool = False,
        action_scale: "PerActuator | None" = None,
        action_offset: "PerActuator | None" = None,
        max_action_change: "PerActuator | None" = None,
        fault_action: "PerActuator | str | None" = None,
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
            option_mask: Adds an input that forbids or forces options.
            noise: Adds an input that samples "options" (their ends and choices) or "all".
            metadata: Your own values, such as gains and units.
            wrappers_in_controller: Says that your code does what the environment's wrappers did.
        """
        from option_zoo.export import wiring
        from option_zoo.export.write import write_controller

        settings = wiring.Settings(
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
        write_controller(Path(path).expanduser(), self.config, self.model, self.id, settings)

    def save(self, folder: Source) -> None:
        """Write a self-contained folder, replacing an earlier saved policy but nothing else."""
        write_model(Path(folder).expanduser(), self.config, self.model, {})

    def push_to_hub(
        self, repo: str, *, version: int = 1, private: bool = False, onnx: bool | Source = False
    ) -> str:
        """Publish to OWNER/REPO as one commit and a tag. Returns what to pass to `load_policy`.

        `onnx` adds `controller.onnx`: True for a default export, or the path of your own.
        """
        from option_zoo.publish import publish

        return publish(self, repo, version, private, onnx)


def load_policy(source: Source) -> Policy:
    """Load a saved policy. A checkpoint gives its options under its own high-level policy."""
    return Policy(*read_model(locate(source)))
