"""Machines that are network namespaces on one switch, each behind a link of limited rate.

It needs Linux, root and iproute2. A delay also needs the kernel's `netem`.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Host:
    """Where a process runs: its address, and the words that come before its command."""

    address: str = "127.0.0.1"
    prefix: tuple[str, ...] = ()


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)


@contextmanager
def hosts(count: int, megabits: int | None, delay_ms: float) -> Iterator[list[Host]]:
    """`count` hosts. Without a rate they are all this one. The delay is one way."""
    if megabits is None:
        yield [Host()] * count
        return
    switch, *names = (f"gbdt-{os.getpid()}-{number}" for number in range(count + 1))
    # A millisecond of traffic may pass at once.
    limit = f"tbf rate {megabits}mbit burst {max(megabits * 125, 1 << 16)} latency 200ms"
    with ExitStack() as stack:
        for name in (switch, *names):
            _run(f"ip netns add {name}")
            stack.callback(_run, f"ip netns delete {name}")
        _run(f"ip -n {switch} link add name hub up type bridge")
        made = []
        for number, name in enumerate(names, 1):
            port, address = f"port{number}", f"10.77.0.{number}"
            _run(f"ip -n {switch} link add name {port} type veth peer name wire netns {name}")
            _run(f"ip -n {switch} link set dev {port} master hub up")
            _run(f"ip -n {name} address add {address}/24 dev wire")
            for device in ("wire", "lo"):
                _run(f"ip -n {name} link set dev {device} up")
            _run(f"tc -n {switch} qdisc add dev {port} root {limit}")
            _run(f"tc -n {name} qdisc add dev wire root handle 1: {limit}")
            if delay_ms:
                _run(f"tc -n {name} qdisc add dev wire parent 1: netem delay {delay_ms}ms")
            made.append(Host(address, ("ip", "netns", "exec", name)))
        yield made
