"""One sampling run: makes each call that a forward has decided on, and keeps the record of it."""

import logging
import threading
from collections import Counter, defaultdict
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .. import devices, ops
from ..settings import profiles
from .baseline import Baseline, Baselines
from .call import Call, Operands
from .groupings import Aside
from .rules import Decision, Request, Rule
from .stopwatch import Meter, Stopwatch, mark
from .tally import Tally

_Size = tuple[torch.device, torch.dtype, torch.Size, torch.Size, bool]
"""Of a call: q's shape, k's, and whether it has no mask."""
_Kind = tuple[int | None, Rule, tuple[int, ...] | None, str, _Size]
"""Of a sparse call: its layer and rule, and its grid or why it has none."""


class Place(NamedTuple):
    """Where sparse calls ran, and on what."""

    device: torch.device
    grid: tuple[int, ...] | None
    keys: int
    doubt: str


class Run:
    """Forwards on several GPUs write to it at once."""

    def __init__(
        self, baselines: Baselines, verbose: bool = False, aside: Aside = nullcontext
    ) -> None:
        self.forwards: Counter[int] = Counter()
        """By how many sparse calls they made."""
        self._tallies: defaultdict[_Kind, Tally] = defaultdict(Tally)
        self.decisions: defaultdict[object, dict[object, Decision]] = defaultdict(dict)
        """For each kind of forward, what it makes of each kind of call."""
        self.notes: dict[str, None] = {}
        self._dense: defaultdict[tuple[str, int | None, _Size | None], Meter] = defaultdict(Meter)
        """By reason, layer and, if our kernel ran them, size."""
        self._measuring = Stopwatch()
        """Timing the host, and the whole of each call whose error is measured."""
        self._baselines = baselines
        self._refusals: dict[object, str | None] = {}
        self._dense_kernel_wins: dict[torch.device, bool] = {}
        self._verbose, self.aside = verbose, aside
        self._lock = threading.Lock()

    def note(self, text: str) -> None:
        self.notes[text] = None

    def count_forward(self, sparse_calls: int) -> None:
        with self._lock:
            self.forwards[sparse_calls] += 1

    def refusal(self, q: Tensor, k: Tensor, v: Tensor) -> str | None:
        """Why the kernels cannot take these, or may not be used on their device."""
        kind = q.device, q.dtype, k.dtype, v.dtype, q.shape, k.shape, v.shape
        try:
            return self._refusals[kind]
        except KeyError:
            pass
        with self.aside():
            refusal = ops.unsupported(q, k, v) or devices.refusal(q.device, q.dtype, q.shape[-1])
        return self._refusals.setdefault(kind, refusal)

    def dense_kernel_wins(self, device: torch.device) -> bool:
        """On RDNA, unless `rdna35 tune` has measured the host's attention as faster."""
        if device not in self._dense_kernel_wins:
            is_rdna = (devices.engine_for(device) or "").startswith("rdna")
            profile = profiles.for_device(device) if is_rdna else None
            lost = profile is not None and profile.dense_kernel is False
            self._dense_kernel_wins[device] = is_rdna and not lost
        return self._dense_kernel_wins[device]

    def by_host(self, call: Call, layer: int | None, reason: str) -> Tensor:
        return self._dense_meter(reason, layer, None).run(call.device, call.delegate)

    def by_dense_kernel(
        self, call: Call, operands: Operands, layer: int | None, reason: str
    ) -> Tensor:
        attend = partial(ops.attention, *operands, tolerance=0, scale=call.scale)
        size = _size_of(call, operands)
        self._time_host(call, operands.q, size)
        return self._dense_meter(reason, layer, size).run(call.device, attend)

    def sparse(self, call: Call, rule: Rule, request: Request) -> Tensor:
        site, size = request.site, _size_of(call, request.operands)
        key = site.layer, rule, site.placement and site.placement.grid, site.doubt, size
        with self._lock:
            tally = self._tallies[key]
            stands_for = tally.count()
        if not stands_for:
            return tally.unmeasured.run(call.device, rule.attend, request, False).out
        self._time_host(call, request.operands.q, size)  # a first call is always measured
        start = mark(call.device)
        with self.aside():
            outcome = rule.attend(request, True)
            tally.sample(request, outcome, stands_for)
        self._measuring.add(start, mark(call.device))
        return outcome.out

    def tallies(self) -> list[tuple[int | None, Place, Tally]]:
        """With their layers."""
        return [
            (layer, Place(device, grid, keys[2], doubt), tally)
            for (layer, _, grid, doubt, (device, _, _, keys, _)), tally in self._tallies.items()
        ]

    def dense(self) -> dict[str, Counter[int | None]]:
        """How many calls stayed dense, by reason and layer."""
        counts: defaultdict[str, Counter[int | None]] = defaultdict(Counter)
        for (reason, layer, _), meter in self._dense.items():
            counts[reason][layer] += meter.calls
        return counts

    def dense_kernel_calls(self) -> int:
        return sum(meter.calls for (_, _, size), meter in self._dense.items() if size)

    def attention_seconds(self) -> float:
        """Our own measuring included. Waits for the GPU, as does the next."""
        hosts = (meter for (_, _, size), meter in self._dense.items() if not size)
        return self._our_seconds() + sum(meter.seconds() for meter in hosts)

    def saved_seconds(self) -> float:
        replaced = [(key[-1], tally.calls) for key, tally in self._tallies.items()]
        replaced += [(size, meter.calls) for (_, _, size), meter in self._dense.items() if size]
        would = sum(calls * self._baselines[size].seconds() for size, calls in replaced)
        return would - self._our_seconds()

    def _our_seconds(self) -> float:
        meters = [tally.unmeasured for tally in self._tallies.values()]
        meters += [meter for (_, _, size), meter in self._dense.items() if size]
        return self._measuring.seconds() + sum(meter.seconds() for meter in meters)

    def _dense_meter(self, reason: str, layer: int | None, size: _Size | None) -> Meter:
        with self._lock:
            if self._verbose and all(reason != known for known, _, _ in self._dense):
                logging.info("rdna35: attention stays dense: %s", reason)
            return self._dense[reason, layer, size]

    def _time_host(self, call: Call, q: Tensor, size: _Size) -> None:
        """Once for each size."""
        if size not in self._baselines:
            start = mark(call.device)
            with self.aside():
                self._baselines[size] = Baseline(call, q)
            self._measuring.add(start, mark(call.device))


def _size_of(call: Call, operands: Operands) -> _Size:
    q, k, _, key_mask = operands
    return call.device, q.dtype, q.shape, k.shape, key_mask is None
