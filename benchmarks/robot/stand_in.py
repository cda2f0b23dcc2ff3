"""A Go2 on DDS for `run` to drive: its low-level topics, its remote and its sport mode."""

import gc
import json
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from option_zoo.hardware.dds import join, messages
from option_zoo.hardware.go2 import messages as low
from option_zoo.hardware.go2 import sport_mode as api
from option_zoo.hardware.go2.packing import checksum
from option_zoo.hardware.pace import LOCKSTEP_TICK

DOMAIN = 1
STATE_PERIOD = 0.002  # In real time, as on the robot.
EVERY = Qos(Policy.History.KeepLast(1000), Policy.IgnoreLocal.Participant)


class Received(NamedTuple):
    time: float
    writer: int
    kp: float  # Of the first motor.
    kd: float
    sound: bool  # Whether its checksum is right.


def launch(path, *flags, python=None):
    """`run`, against a peer on loopback. Another `python` sees only its own packages."""
    command = [sys.executable] if python is None else [python, "-I"]
    command += ["-m", "option_zoo.hardware", path, "--robot", "go2", "--interface", "lo"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([*command, "--domain", str(DOMAIN), *flags], text=True, **pipes)


class StandIn:
    """`robot` is a driver that moves on by one step at each `send`.

    `spoil(state)` may change each state before it is sent, or return False to hold it back.
    """

    def __init__(self, robot, lockstep, mode=""):
        self.robot, self.lockstep, self.mode = robot, lockstep, mode
        gc.disable()  # A full collection would stall it for longer than the loop tolerates.
        self.participant = node = join("lo", DOMAIN)
        self.command_topic = Topic(node, low.COMMANDS, low.LowCommand)
        self._commands = DataReader(node, self.command_topic, EVERY)
        self._states = DataWriter(node, Topic(node, low.STATES, low.LowState))
        self._services = [
            (
                DataReader(node, Topic(node, f"rt/api/{name}/request", api.Request), EVERY),
                DataWriter(node, Topic(node, f"rt/api/{name}/response", api.Response)),
            )
            for name in ("motion_switcher", "sport")
        ]
        self._targets = np.zeros((3, low.MOTORS))
        self._due = time.monotonic()
        self.received, self.calls, self.steps, self.buttons = [], [], 0, 0
        self.spoil = lambda state: None
        self.refused = ()  # Calls.

    @property
    def now(self):
        return self.steps * (LOCKSTEP_TICK if self.lockstep else STATE_PERIOD)

    @property
    def kp(self):
        return self._targets[1, 0]

    def serve(self, process, script=lambda: None, seconds=120):
        """Until the process ends. `script` is called before each step. Returns what it printed."""
        until = time.monotonic() + seconds
        try:
            while process.poll() is None:
                assert time.monotonic() < until, "The run did not end."
                script()
                self.step()
        finally:
            process.kill()
        self.step()
        return process.communicate()[0]

    def step(self):
        if not self.received:
            self._answer_calls()
        if not self.lockstep:
            self._due = max(self._due + STATE_PERIOD, time.monotonic() - 0.02)
            time.sleep(max(0, self._due - time.monotonic()))
        commands = messages(self._commands)
        for message in commands:
            self._receive(message)
            if self.lockstep:
                self._advance()
        if not self.lockstep:
            self._advance()
        elif not self.received:
            self._publish()
            time.sleep(0.01)
        elif not commands:
            time.sleep(0.0002)

    def _receive(self, message):
        record, writer = message.record, message.sample_info.publication_handle
        motors = record["motor_cmd"][: low.MOTORS]
        self._targets = np.array([motors["q"], motors["kp"], motors["kd"]], float)
        gains, sound = self._targets[1:, 0].tolist(), bool(checksum(record) == record["crc"])
        self.received.append(Received(time.monotonic(), writer, *gains, sound))

    def _advance(self):
        self.robot.send(*self._targets)
        self.steps += 1
        self._publish()

    def _publish(self):
        fields, state = self.robot.read().fields, np.zeros((), low.LOW_STATE)
        imu, motors = state["imu_state"], state["motor_state"][: low.MOTORS]
        imu["quaternion"], imu["gyroscope"] = fields["orientation"], fields["gyro"]
        motors["q"], motors["dq"] = fields["joint_angles"], fields["joint_velocities"]
        motors["temperature"], state["bms_state"]["soc"], state["tick"] = 35, 90, self.steps
        state["wireless_remote"][:4] = 0x55, 0x51, self.buttons & 0xFF, self.buttons >> 8
        if self.spoil(state) is not False:
            self._states.write(low.LowState(state))

    def _answer_calls(self):
        for requests, responses in self._services:
            for request in messages(requests):
                self.calls.append(request.header.identity.api_id)
                if self.calls[-1] == api.RELEASE_MODE:
                    self.mode = ""
                code = int(self.calls[-1] in self.refused)
                header = api.ResponseHeader(request.header.identity, api.Status(code))
                responses.write(api.Response(header, json.dumps({"name": self.mode}), []))
