"""Adds up the time that a device spends on stretches of work, without waiting for it."""

import threading
import time
from collections import deque
from collections.abc import Callable

import torch

_MOST_PENDING = 1024
SAMPLE_EVERY = 13  # odd, so that positive and negative forwards take turns
FIRST_SAMPLE = 4  # within the shortest runs

Mark = float | torch.Event


def mark(device: torch.device) -> Mark:
    if device.type != "cuda":
        return time.perf_counter()
    event = torch.Event(device, enable_timing=True)
    is_current = device.index == torch.accelerator.current_device_index()
    event.record(None if is_current else torch.accelerator.current_stream(device))  # slow to get
    return event


class Stopwatch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds = 0.0
        self._pending: deque[tuple[torch.Event, torch.Event, int]] = deque()

    def add(self, start: Mark, end: Mark, weight: int = 1) -> None:
        with self._lock:
            if isinstance(start, float) and isinstance(end, float):
                self._seconds += weight * (end - start)
                return
            assert isinstance(start, torch.Event)
            assert isinstance(end, torch.Event)
            self._pending.append((start, end, weight))
            if len(self._pending) > _MOST_PENDING and self._pending[0][1].query():
                self._settle_oldest()

    def seconds(self) -> float:
        """Waits for the GPU."""
        with self._lock:
            while self._pending:
                self._pending[0][1].synchronize()
                self._settle_oldest()
            return self._seconds

    def _settle_oldest(self) -> None:
        start, end, weight = self._pending.popleft()
        self._seconds += weight * start.elapsed_time(end) / 1e3


class Turns:
    """Counts calls that are alike, and picks a sample of them."""

    calls = 0

    def count(self) -> int:
        """Returns how many calls a sample of this one would stand for; 0 if none is due."""
        turn, self.calls = self.calls, self.calls + 1
        # The first step is unlike the others, so it stands only for itself.
        return 1 if turn == 0 else SAMPLE_EVERY * (turn % SAMPLE_EVERY == FIRST_SAMPLE)


class Meter(Turns):
    """Times only the sample, since marks on a GPU slow the host down."""

    def __init__(self) -> None:
        self._weight, self._watch, self._lock = 0, Stopwatch(), threading.Lock()

    def run[Result](
        self, device: torch.device, work: Callable[..., Result], *arguments: object
    ) -> Result:
        with self._lock:
            stands_for = self.count()
            self._weight += stands_for
        if not stands_for:
            return work(*arguments)
        start, result = mark(device), work(*arguments)
        self._watch.add(start, mark(device), stands_for)
        return result

    def seconds(self) -> float:
        """Of all the calls. Waits for the GPU."""
        return self._watch.seconds() * self.calls / max(self._weight, 1)
