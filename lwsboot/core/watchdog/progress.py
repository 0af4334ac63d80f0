"""Follows one rank from sample to sample, and says for how long it has stood still.

A healthy rank is often seen on the same line in every sample, so its stack alone proves nothing. But a thread that gets
through a step blocks and wakes again, and the kernel counts that. So a rank stands still only while its main thread's
count of voluntary context switches stays the same, and its stack does too.
"""

from typing import NamedTuple

from lwsboot.core.watchdog import stacks
from lwsboot.core.watchdog.reports import Waiting
from lwsboot.core.watchdog.stacks import ProcessStacks, Stack

_IDLE_SHARE = 0.1  # Of one core. The background threads of a waiting rank use much less.
_LONGEST_PAUSE_IN_IMPORT = 3.0  # Two samples may come within one read from a slow disk.


class RankSample(NamedTuple):
    """What /proc shows of a rank at one moment."""

    time: float
    switches: int  # The main thread's voluntary context switches.
    cpu_seconds: float  # Those of its descendants count too, since a rank may wait for a compiler that it has started.
    is_running: bool
    is_stopped: bool


class RankTraits(NamedTuple):
    """What decides whether a rank that stands still may be waiting for others."""

    spins_while_waiting: bool  # It uses a GPU or MPI.
    may_wait_anywhere: bool  # It is surely part of a job, and is connected. Otherwise it may be an idle server.


class RankProgress:
    """The history of one rank, as far as it matters."""

    def __init__(self, first: RankSample) -> None:
        self.latest = first
        self.stacks: ProcessStacks | None = None  # It is None if the rank has moved since the last read.
        self.last_stack: Stack = ()  # The main thread's at the last read, however old that is.
        self._last_move = first
        self._previous_gil_holder: Stack = ()

    @property
    def still_since(self) -> float:
        """The time of the last sample that showed the rank moving."""
        return self._last_move.time

    @property
    def has_just_moved(self) -> bool:
        """Whether the latest sample showed it moving."""
        return self._last_move is self.latest

    def add_sample(self, sample: RankSample) -> None:
        """Takes a new sample."""
        if sample.switches != self.latest.switches:
            self._last_move = sample
            self.stacks = None
        self.latest = sample

    def add_stacks(self, read: ProcessStacks) -> None:
        """Takes the stacks that were read just after the latest sample."""
        self._previous_gil_holder = ()
        if self.stacks:
            self._previous_gil_holder = self.stacks.gil_holder
            if read.main != self.stacks.main:
                self._last_move = self.latest
        self.stacks = read
        self.last_stack = read.main

    @property
    def telling_stack(self) -> Stack:
        """The main thread's stack, or that of a thread which has kept the GIL on one line for two reads."""
        if not self.stacks:
            return ()
        if self.stacks.gil_holder and self.stacks.gil_holder == self._previous_gil_holder:
            return self.stacks.gil_holder
        return self.stacks.main

    @property
    def is_idle(self) -> bool:
        """Whether it has used hardly any CPU since it last moved."""
        seconds = self.latest.time - self._last_move.time
        cpu_seconds = self.latest.cpu_seconds - self._last_move.cpu_seconds
        return seconds > 0 and cpu_seconds < _IDLE_SHARE * seconds and not self.latest.is_running

    @property
    def is_preparing(self) -> bool:
        """Whether it is busy with an import or a compile, for which other ranks may rightly wait."""
        is_stuck = self.is_idle and self.still_for >= _LONGEST_PAUSE_IN_IMPORT
        if not self.stacks or is_stuck or self.latest.is_stopped:
            return False
        return self.stacks.is_compiling or stacks.is_importing(self.stacks.main)

    @property
    def still_for(self) -> float:
        """The seconds for which it had stood still at the latest sample."""
        return self.latest.time - self.still_since

    def waiting(self, traits: RankTraits) -> Waiting:
        """Returns how the rank has spent that time."""
        if self.latest.is_stopped:
            return "stopped"
        stack = self.telling_stack
        if stacks.is_in_collective(stack) and not self.latest.is_running:  # Its other threads may be busy.
            return "collective"
        if self.is_idle:
            if stacks.is_in_backward(stack):
                return "collective"
            if traits.may_wait_anywhere and not stacks.waits_for_a_thread(stack):
                return "idle"
        elif traits.spins_while_waiting and stack and not self.is_preparing:
            if stacks.is_in_collective(stack):
                return "collective"
            if not stacks.waits_for_a_thread(stack):
                return "spinning"
        return "working"
