"""The Go2's low-level command and state, with the fields that Unitree's SDK gives them."""

from typing import Any

import numpy as np

from option_zoo.base import Array
from option_zoo.hardware.driver import Reading, Word
from option_zoo.hardware.go2.packing import checksum, packed_type, struct

MOTORS = 12  # Of the 20 that a message has room for.
COMMANDS, STATES = "rt/lowcmd", "rt/lowstate"

# Bits of the remote's third and fourth bytes, read as one little-endian number.
_START, _L2, _A, _B = 1 << 2, 1 << 5, 1 << 8, 1 << 9
BUTTONS: dict[Word, int] = {"stand": _L2 | _A, "run": _START, "stop": _L2 | _B}


def _struct(name: str, /, **fields: Any) -> np.dtype:
    return struct(f"unitree_go::msg::dds_::{name}_", **fields)


_HEAD = {
    "head": ("u1", 2),
    "level_flag": "u1",
    "frame_reserve": "u1",
    "sn": ("u4", 2),
    "version": ("u4", 2),
    "bandwidth": "u2",
}
_MOTOR_COMMAND = _struct(
    "MotorCmd", mode="u1", q="f4", dq="f4", tau="f4", kp="f4", kd="f4", reserve=("u4", 3)
)
LOW_COMMAND = _struct(
    "LowCmd",
    **_HEAD,
    motor_cmd=(_MOTOR_COMMAND, 20),
    bms_cmd=_struct("BmsCmd", off="u1", reserve=("u1", 3)),
    wireless_remote=("u1", 40),
    led=("u1", 12),
    fan=("u1", 2),
    gpio="u1",
    reserve="u4",
    crc="u4",
)
_IMU = _struct(
    "IMUState",
    quaternion=("f4", 4),
    gyroscope=("f4", 3),
    accelerometer=("f4", 3),
    rpy=("f4", 3),
    temperature="u1",
)
_MOTOR_STATE = _struct(
    "MotorState",
    mode="u1",
    **dict.fromkeys(("q", "dq", "ddq", "tau_est", "q_raw", "dq_raw", "ddq_raw"), "f4"),
    temperature="u1",
    lost="u4",
    reserve=("u4", 2),
)
_BATTERY = _struct(
    "BmsState",
    **dict.fromkeys(("version_high", "version_low", "status", "soc"), "u1"),
    current="i4",
    cycle="u2",
    bq_ntc=("u1", 2),
    mcu_ntc=("u1", 2),
    cell_vol=("u2", 15),
)
LOW_STATE = _struct(
    "LowState",
    **_HEAD,
    imu_state=_IMU,
    motor_state=(_MOTOR_STATE, 20),
    bms_state=_BATTERY,
    foot_force=("i2", 4),
    foot_force_est=("i2", 4),
    tick="u4",
    wireless_remote=("u1", 40),
    bit_flag="u1",
    adc_reel="f4",
    temperature_ntc1="u1",
    temperature_ntc2="u1",
    power_v="f4",
    power_a="f4",
    fan_frequency=("u2", 4),
    reserve="u4",
    crc="u4",
)
LowCommand, LowState = packed_type(LOW_COMMAND), packed_type(LOW_STATE)


def command(targets: Any, kp: Any, kd: Any) -> Any:
    record = np.zeros((), LOW_COMMAND)
    record["head"], record["level_flag"] = (0xFE, 0xEF), 0xFF
    record["motor_cmd"]["mode"] = 1  # A servo. 0 would switch the motor off.
    motors = record["motor_cmd"][:MOTORS]
    motors["q"], motors["kp"], motors["kd"] = targets, kp, kd
    record["crc"] = checksum(record)
    return LowCommand(record)


def reading_of(state: Array, time: float, simulator: bool) -> Reading:
    motors, imu = state["motor_state"][:MOTORS], state["imu_state"]
    fields = {
        "orientation": imu["quaternion"].astype(float),
        "gyro": imu["gyroscope"].astype(float),
        "joint_angles": motors["q"].astype(float),
        "joint_velocities": motors["dq"].astype(float),
    }
    if simulator:
        return Reading(time, fields)
    remote = state["wireless_remote"].tobytes()
    down = int.from_bytes(remote[2:4], "little")
    pressed = frozenset(word for word, bits in BUTTONS.items() if down & bits == bits)
    return Reading(
        time,
        fields,
        pressed=pressed if any(remote) else None,
        temperature=float(motors["temperature"].astype(np.int8).max()),
        battery=float(state["bms_state"]["soc"]),
    )
