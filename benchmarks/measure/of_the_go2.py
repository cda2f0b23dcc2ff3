"""What `make results` measures of the Go2, beyond its card."""

import tempfile
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import jobs_for_plans
import owners_skills
import protocol as gait_protocol
import scoring
from in_mujoco import Robot
from jobs_for_adapting import JOBS, by_policy, by_rule, without_famp
from measurements import results_file, seeded_protocol

import option_zoo
from option_zoo.training.benchmark import ADAPTATION_SEEDS

CHECKPOINT = "go2-famp-11opt"


@dataclass
class Gaits:
    """The Go2's exported file on Unitree's own model, which the project does not ship."""

    xml: Path
    smoke: bool
    name = "go2-gaits"

    @property
    def seeds(self):
        first = gait_protocol.FIRST_SEED
        return range(first, first + (1 if self.smoke else gait_protocol.EPISODES))

    def jobs(self):
        return {name: (name,) for name in ("plain", "together", "push2", *owners_skills.TRIALS)}

    def run(self, name):
        if name in owners_skills.TRIALS:
            return {"trial": name} | owners_skills.scored(name, CHECKPOINT, self.xml, self.seeds)
        condition = gait_protocol.CONDITIONS[name]
        robot = Robot(self.xml, condition)
        figures = gait_protocol.score_checkpoint(CHECKPOINT, robot, condition, self.seeds)
        velocities = figures["velocities"].round(4).tolist()
        return {"trial": name, "falls": int(figures["falls"]), "velocities": velocities}

    def files(self, outcomes, origin):
        return results_file(self.name, origin, seeded_protocol(CHECKPOINT, self.seeds), outcomes)


@dataclass
class Plans:
    """The Go2's exported plans. Each seed draws its own episodes, its maze and its practice."""

    smoke: bool
    name = "go2-plans"

    @property
    def episodes(self):
        return 1 if self.smoke else 35

    def jobs(self):
        cases = [*product(("dock", "maze"), jobs_for_plans.CONDITIONS, ADAPTATION_SEEDS)]
        work = {", ".join(map(str, case)): case for case in cases}
        return dict([work.popitem()]) if self.smoke else work

    def run(self, task, condition, seed):
        options, conditions = option_zoo.load(CHECKPOINT), jobs_for_plans.CONDITIONS[condition]
        with tempfile.TemporaryDirectory() as folder:
            env, walls = jobs_for_plans.make(task, conditions, seed, folder)
            began = time.process_time()
            policy = options.plan(env, walls=walls)
            seconds = round(time.process_time() - began, 2)
            policy.export_onnx(file := Path(folder, "plan.onnx"))
            result = option_zoo.evaluate_onnx(file, env, episodes=self.episodes, seed=1000 * seed)
        case = {"task": task, "condition": condition, "seed": seed}
        return case | {"successes": round(result.success_rate * self.episodes), "seconds": seconds}

    def files(self, outcomes, origin):
        protocol = seeded_protocol(CHECKPOINT, range(self.episodes))
        del protocol["first_evaluation_seed"]
        return results_file(self.name, origin, protocol, outcomes)


@dataclass
class Jobs:
    """An owner's jobs for the Go2: by `adapt` with nothing but `steps`, by `plan`, and by hand."""

    smoke: bool
    name = "go2-jobs"

    @property
    def seeds(self):
        first = scoring.FIRST_SEED
        return range(first, first + (1 if self.smoke else scoring.EPISODES))

    def jobs(self):
        thrice = [(job, "adapt") for job in JOBS if job != "thicket"] + [("avoid", "plan")]
        once = [("thicket", "adapt"), ("thicket", "plan"), ("patrol", "plan")]
        once += [("avoid", way) for way in ("adapt without FAMP", "start", "start without FAMP")]
        once += product(("patrol", "avoid", "dock"), ["rules"])
        cases = [(*case, seed) for case in thrice for seed in ADAPTATION_SEEDS]
        cases += [(*case, ADAPTATION_SEEDS[0]) for case in once]
        work = {", ".join(map(str, case)): case for case in cases}
        return dict([next(iter(work.items())), work.popitem()]) if self.smoke else work

    def run(self, job, way, seed):
        case = {"job": job, "way": way, "seed": seed}
        make, steps = JOBS[job]
        if way == "rules":
            return case | by_rule(make(), self.seeds)
        env = make()
        options, began = option_zoo.load(CHECKPOINT), time.process_time()
        options = without_famp(options) if "without" in way else options
        if way == "plan":
            rays = {"rays": env.RAYS, "clearance": 0} if hasattr(env, "RAYS") else {}
            policy = options.plan(env, seed=seed, progress=False, **rays)
        else:
            budget = {"episodes": 0} if "start" in way else {"steps": 200 if self.smoke else steps}
            policy = options.adapt(env, seed=seed, progress=False, **budget)
        case["processor_seconds"] = round(time.process_time() - began, 1)
        return case | by_policy(policy, env, self.seeds)

    def files(self, outcomes, origin):
        return results_file(self.name, origin, seeded_protocol(CHECKPOINT, self.seeds), outcomes)
