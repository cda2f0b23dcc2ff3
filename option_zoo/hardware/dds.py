"""Joining a DDS domain on one network interface."""

import socket
import time
from collections.abc import Callable
from functools import cache
from typing import Any
from xml.sax.saxutils import quoteattr

from cyclonedds.core import DDSException
from cyclonedds.domain import Domain, DomainParticipant

from option_zoo.base import OptionZooError
from option_zoo.hardware.driver import LOOPBACK

_GENERAL = "<General><Interfaces><NetworkInterface name={}/></Interfaces>{}</General>"
_UNICAST = "<AllowMulticast>false</AllowMulticast>"
_THIS_MACHINE = """<Discovery>
    <ParticipantIndex>auto</ParticipantIndex>
    <MaxAutoParticipantIndex>30</MaxAutoParticipantIndex>
    <Peers><Peer Address="127.0.0.1"/></Peers>
</Discovery>"""


def join(interface: str, domain: int) -> DomainParticipant:
    """`CYCLONEDDS_URI` is ignored, so that it cannot turn a rehearsal towards a real robot."""
    try:
        socket.if_nametoindex(interface)
    except OSError:
        known = ", ".join(name for _, name in socket.if_nameindex())
        raise OptionZooError(f"There is no interface {interface!r}, only {known}.") from None
    try:
        _configure(interface, domain)
        return DomainParticipant(domain)
    except DDSException as error:
        raise OptionZooError(f"DDS cannot start on {interface}. Is it up? {error}") from None


@cache  # A domain lasts only as long as this object.
def _configure(interface: str, domain: int) -> Domain:
    if interface in LOOPBACK:
        settings = _GENERAL.format(quoteattr(interface), _UNICAST) + _THIS_MACHINE
    else:
        settings = _GENERAL.format(quoteattr(interface), "")
    return Domain(domain, f'<CycloneDDS><Domain Id="any">{settings}</Domain></CycloneDDS>')


def messages(reader: Any) -> list[Any]:
    """Those that have come since the last call, oldest first."""
    return [each for each in reader.take(100) if each.sample_info.valid_data]


def newest(reader: Any) -> Any:
    found = messages(reader)
    return found[-1] if found else None


def wait_for(condition: Callable[[], Any], seconds: float) -> Any:
    """Its first true value, or a false one after so long."""
    until = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < until:
        time.sleep(0.005)
    return value
