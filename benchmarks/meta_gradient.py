"""One meta-gradient at the FAMP paper's batch sizes: our path against a plain loop.

The plain loop takes one task and one time step after another, for that task's episodes together.
Both get the same episodes and the same code for advantages. Sampling is left out of both times.
"""

import argparse
import time
from contextlib import closing

import torch
from torch.nn.utils.rnn import pad_sequence

import option_zoo
from option_zoo.base.seeds import generator
from option_zoo.training.base.team import Team
from option_zoo.training.base.trainer import draw_tasks
from option_zoo.training.phases.famp import _Sampler, meta_objective
from option_zoo.training.run.recipe import RECIPES, read_recipe
from option_zoo.training.run.set_up import set_up

# The recipe, the options to start from (new ones, if none), and the tasks in a pass.
CASES = {
    "taxi": ("taxi-famp-paper", "taxi-famp-4opt@v1", 32),
    "ant": ("antmaze-famp-paper", None, 1),
}


def plain_objective(model, high_level, steps):
    """`steps` are one task's, padded: [T, episodes, ...]."""
    belief, total = None, 0
    for obs, actions, advantages in zip(*steps, strict=True):
        mu = model.high_level.rows(obs, None, high_level)[:, 0].softmax(1)
        if belief is None:
            belief = mu
        else:
            beta = model.termination_probability(obs)
            belief = belief * (1 - beta) + (belief * beta).sum(1, keepdim=True) * mu
        joint = belief.clamp_min(1e-30).log() + model.action_log_prob(obs, actions)
        log_prob, belief = joint.logsumexp(1), joint.softmax(1)
        total = total + (((log_prob - log_prob.detach()).exp() - 1) * advantages).mean()
    return total


def plain_task(model, rule, batches, task):
    high_level = {k: v.detach().requires_grad_() for k, v in model.high_level.weights().items()}
    rates = rule.rates(high_level)
    for batch, advantages in batches:
        mine = batch.task == task
        lengths = batch.episodes.lengths[mine[batch.first].numpy()].tolist()
        steps = [
            pad_sequence(x[mine].split(lengths)) for x in (batch.obs, batch.actions, advantages)
        ]
        value = plain_objective(model, high_level, steps)
        if batch is not batches[-1][0]:
            slopes = torch.autograd.grad(value, list(high_level.values()), create_graph=True)
            pairs = zip(high_level.items(), slopes, strict=True)
            high_level = {name: w + rates[name] * slope for (name, w), slope in pairs}
    return value


def compare(name, start, size, smoke):
    tiny = {"phases.0.tasks_per_update": size, "tasks.max_episode_steps": 20}
    recipe = read_recipe(RECIPES / f"{name}.toml", tiny if smoke else None)
    context = set_up(recipe, recipe.family(RECIPES, False), Team(), torch.device("cpu"))[0]
    model, rule, phase, rng = context.model, context.rule, recipe.phases[0], generator(0)
    if start:
        model.load_state_dict(option_zoo.load(start).model.state_dict())
    parameters, rates = (
        list(model.option_parameters().values()),
        rule.rates(model.high_level.weights()),
    )
    seconds, gradients, steps = [0.0, 0.0], [0, 0], 0

    def add(path, value, began):
        gradients[path] += torch.cat([g.flatten() for g in torch.autograd.grad(value, parameters)])
        seconds[path] += time.process_time() - began

    for drawn in draw_tasks(rng, len(context.tasks), phase.tasks_per_update).reshape(-1, size):
        tasks = [context.tasks[i] for i in drawn]
        with closing(_Sampler(phase, context, tasks, rule.episodes_per_update, rng)) as sampler:

            def sample(*arguments, sampler=sampler):
                began, batch = time.process_time(), sampler(*arguments)
                seconds[0] -= time.process_time() - began
                return batch

            began = time.process_time()
            inner = (phase.inner_steps, 0.0, lambda batch: rule.advantages(model, batch))
            add(0, meta_objective(model, rule, rates, sample, size, *inner), began)
        began = time.process_time()
        batches = [(batch, rule.advantages(model, batch)) for batch in sampler.batches]
        steps += sum(len(batch.obs) for batch in sampler.batches)
        for task in range(size):
            add(1, plain_task(model, rule, batches, task), began)
            began = time.process_time()
    gap = (gradients[0] - gradients[1]).norm() / gradients[1].norm()
    print(
        f"{name}: {phase.tasks_per_update} tasks, {steps:,} steps. Ours {seconds[0]:.1f} s, plain "
        f"{seconds[1]:.1f} s: {seconds[1] / seconds[0]:.1f} times. The gradients differ by "
        f"{gap:.1e} of their norm."
    )
    assert gap < 1e-4


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--smoke", action="store_true", help="one pass of short episodes")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for case in arguments.cases or CASES:
        compare(*CASES[case], arguments.smoke)
