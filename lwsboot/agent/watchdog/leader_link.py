"""A pod's connection to the leader's watchdog. It is made in the background, and again whenever it is lost."""

import os
import random
import socket
import time
from collections.abc import Iterator
from functools import cached_property

from lwsboot.agent.connections.client import MessageClient, NoAnswerError, connect
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.watchdog import messages
from lwsboot.agent.watchdog.messages import CODEC, Join, Message, Welcome
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.core.model.group import Member
from lwsboot.core.system.background import BackgroundCall, Deadline

_CONNECT_TIMEOUT = 1.0
_WELCOME_TIMEOUT = 15.0
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 10.0
_KEEPALIVE_SECONDS = 60  # A healthy job sends nothing for days, and a firewall forgets an idle connection.


class LeaderLink:
    """The connection, or the attempts to make it."""

    def __init__(self, settings: WatchdogSettings, own_coordinator: socket.socket | None) -> None:
        """The leader's pod has its `own_coordinator`, and needs no network."""
        self.client: MessageClient[Message] | None = None
        self.address = settings.leader_ip
        self.failure = ""  # Why the latest attempt has failed.
        self._settings = settings
        self._identity = os.urandom(8).hex()
        self._attempt: BackgroundCall[MessageClient[Message] | None] | None = None
        self._attempt_at = 0.0
        self._pause = _FIRST_PAUSE
        if own_coordinator:
            self.client = MessageClient(own_coordinator, CODEC, messages.MESSAGE_BYTES)

    @cached_property
    def _resolver(self) -> Resolver:
        """It leaves no denial in a DNS cache, where the workload's own look-ups would find it."""
        return Resolver(self._settings)

    def keep_connected(self, now: float) -> bool:
        """Starts or finishes an attempt, without blocking. Returns True if a new connection has just been made."""
        if self.client:
            return False
        if not self._attempt and now >= self._attempt_at:
            self._attempt = BackgroundCall(self._join)
        if not self._attempt or not self._attempt.finishes_within(0):
            return False
        self.client = self._attempt.result()
        self._attempt = None
        self._attempt_at = now + self._pause * random.uniform(0.5, 1)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE, self._settings.slow_interval)
        return self.client is not None

    def send(self, message: Message) -> None:
        """Sends the message if there is a connection."""
        if self.client:
            self.client.send(message)

    def receive(self) -> Iterator[Message]:
        """Yields the messages that have arrived. It is for a client that is readable."""
        assert self.client
        try:
            while True:
                if (message := self.client.receive()) is not None:
                    yield message
                if not self.client.has_message:
                    return
        except NoAnswerError as error:
            self.failure = str(error)
            self.client.close()
            self.client = None

    def _join(self) -> MessageClient[Message] | None:
        """Tries the address that is known, and then those in DNS, since the leader may have been replaced."""
        if self.address and (client := self._join_at(self.address)):
            return client
        addresses = self._resolver.look_up(self._settings.group.leader).addresses
        if not addresses:
            self.failure = "it is not in DNS"
        for address in addresses[:2]:
            if address != self.address and (client := self._join_at(address)):
                self.address = address
                return client
        return None

    def _join_at(self, address: str) -> MessageClient[Message] | None:
        group = self._settings.group
        client = None
        try:
            connection = connect(address, self._settings.port, _CONNECT_TIMEOUT)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
            client = MessageClient(connection, CODEC, messages.MESSAGE_BYTES)
            client.send(Join(self._identity, group.rank, group.leader.name))
            deadline = Deadline(_WELCOME_TIMEOUT)
            while not deadline.expired:
                if isinstance(client.receive(), Welcome):
                    return client
            self.failure = "it doesn't reply"
        except (NoAnswerError, OSError) as error:
            self.failure = str(error)
        if client:
            client.close()
        return None

    def reaches_another_pod(self) -> bool:
        """Returns whether this pod has its network. A refusal shows that too, since only the leader listens."""
        group = self._settings.group
        others = [member for member in group.members[1:4] if member != group.me and member.address]
        checks = [BackgroundCall(lambda member=member: self._reaches(member)) for member in others[:2]]  # type: ignore[misc]
        if not checks:  # In a group of two, only DNS is left to ask.
            checks = [BackgroundCall(lambda: not self._resolver.look_up(group.leader).dns_down)]
        give_up_at = time.monotonic() + _CONNECT_TIMEOUT
        return any(check.result(give_up_at - time.monotonic()) for check in checks)

    def _reaches(self, member: Member) -> bool:
        for address in self._resolver.look_up(member).addresses[:1]:
            try:
                connect(address, self._settings.port, _CONNECT_TIMEOUT).close()
            except NoAnswerError as error:
                return error.is_refused
            return True
        return False
