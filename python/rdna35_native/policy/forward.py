"""One forward of a model: works out what each attention call is, and where it goes."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from contextvars import ContextVar

import torch
from torch import Tensor

from ..ops import needs_gradient
from .call import Call, Operands
from .callers import CROSS, Caller, Callers
from .groupings import Groupings
from .layout import Layout, Placement
from .rules import LONG, NOT_SELECTED, Decision, Request, Rule, Site
from .run import Run

FOREIGN = "not made by the model's own modules"

live: ContextVar["Forward | None"] = ContextVar("forward", default=None)
"""The forward that this thread is in, for a compiled graph, which can hold no Python object."""


@dataclasses.dataclass(eq=False)
class Forward:
    run: Run
    rules: Sequence[Rule]
    callers: Callers | None
    """None for a call from outside any model."""
    layouts: Sequence[Layout] = ()
    """The first that fits a call is taken. There is none for a model of no known family."""
    resting: Collection[Rule] = ()
    """The rules whose window this step is outside."""
    masks_padding: bool = False
    """Whether an additive mask is known to hold only zero and "never"."""
    has_narrow_weights: bool = False
    """Of 16 bits or less, so that rounding an fp32 call loses nothing that the model has."""
    groupings: Groupings = dataclasses.field(default_factory=Groupings)
    obstacle: str | None = None
    """Why every call is left to the host."""

    def __post_init__(self) -> None:
        self.is_busy = False
        """With a call, so that one which arrives now is the host's answer to it."""
        self._sparse_calls = 0
        self._last_mask: tuple[Tensor, int, Tensor] | None = None

    def __enter__(self) -> "Forward":
        self._outer = live.get()
        live.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        live.set(self._outer)
        self.run.count_forward(self._sparse_calls)

    def take(self, call: Call, path: str | None = "") -> Tensor:
        """In a compiled graph, `path` is what tracing.traced_path gave."""
        self.is_busy = True
        try:
            return self.attend(call, self.callers.current(path) if self.callers else None)
        finally:
            self.is_busy = False

    def attend(self, call: Call, caller: Caller | None) -> Tensor:
        facts = caller, call.tokens, call.keys, call.grid, call.is_self_attention, call.mask is None
        layer, site, rule = self._decided.get(facts) or self._decide(facts, call, caller)
        if self.obstacle:
            return self.run.by_host(call, layer, self.obstacle)
        if site is None or isinstance(rule, str):
            return self._dense(call, layer, str(rule))
        operands = self._operands(call)
        if isinstance(operands, str):
            return self.run.by_host(call, layer, operands)
        self._sparse_calls += 1
        request = Request(operands, call.scale, site, self.groupings)
        return call.result(self.run.sparse(call, rule, request))

    @functools.cached_property
    def _decided(self) -> dict[object, Decision]:
        """Shared with the run's forwards that are like this one."""
        return self.run.decisions[tuple(self.rules), tuple(self.layouts), tuple(self.resting)]

    def _decide(self, facts: object, call: Call, caller: Caller | None) -> Decision:
        site = self._identify(call, caller)
        layer = caller.layer if caller and not caller.role else None
        choice = (None, site) if isinstance(site, str) else (site, self._choose(call, site))
        return self._decided.setdefault(facts, Decision(layer, *choice))

    def _identify(self, call: Call, caller: Caller | None) -> Site | str:
        """A string says what else the call is."""
        if call.is_self_attention is False or (caller and caller.role == CROSS):
            return CROSS
        if caller is None or caller.role:
            doubt = (caller and caller.role) or FOREIGN
            return Site(None, None, doubt, False) if call.tokens == call.keys else _lengths(call)
        if placement := self._place(call):
            return Site(caller.layer, placement)
        # More keys than queries are a cached prefix or references. If a known family's sequence
        # has room for them, the call is a part of it, such as the conditioning's own.
        is_part = any(call.keys <= layout.length for layout in self.layouts)
        if call.keys < call.tokens or (call.keys > call.tokens and is_part):
            return _lengths(call) + ("" if call.mask is None else ", under an unsupported mask")
        if not self.layouts and not call.grid:
            return Site(caller.layer, None, "the model is of no known family")
        doubt = f"{call.keys} tokens, which the picture and its conditioning do not add up to"
        return Site(caller.layer, None, doubt)

    def _place(self, call: Call) -> Placement | None:
        layouts = [Layout(call.grid)] if call.grid else self.layouts
        return next(filter(None, (each.place(call.tokens, call.keys) for each in layouts)), None)

    def _choose(self, call: Call, site: Site) -> Rule | str:
        """The last rule that takes the call, or the most telling reason why none does."""
        reasons = []
        for rule in reversed(self.rules):
            reason = rule.declines(call, site)
            if reason is None and rule not in self.resting:
                return rule
            reasons.append(reason or "the step is outside start_percent to end_percent")
        return min(reasons, key=lambda reason: reason == NOT_SELECTED)

    def _dense(self, call: Call, layer: int | None, reason: str) -> Tensor:
        operands = self._operands(call) if self._prefers_our_dense_kernel(call) else None
        if isinstance(operands, Operands):
            return call.result(self.run.by_dense_kernel(call, operands, layer, reason))
        return self.run.by_host(call, layer, reason)

    def _prefers_our_dense_kernel(self, call: Call) -> bool:
        return (
            self.callers is not None
            and min(call.tokens, call.keys) >= LONG
            and self.run.dense_kernel_wins(call.device)
            and not call.has_chosen_backend()
        )

    def _operands(self, call: Call) -> Operands | str:
        """Or why the kernels cannot take them. Past this point, an error is the user's to see."""
        mask = None if call.mask is None else self._key_mask(call.mask, call.keys)
        if isinstance(mask, str):
            return mask
        q, k, v = call.qkv()
        if needs_gradient(q, k, v):
            return "training: the kernels have no gradient (sample under torch.no_grad)"
        refusal = self.run.refusal(q, k, v)
        if refusal and torch.float32 in (q.dtype, k.dtype, v.dtype):
            if not self.has_narrow_weights:
                return (
                    "attention is in torch.float32, as are the weights; load them in bf16 or fp16"
                )
            q, k, v = q.bfloat16(), k.bfloat16(), v.bfloat16()  # fp16 could overflow
            refusal = self.run.refusal(q, k, v)
        return refusal or Operands(q, k, v, mask)

    def _key_mask(self, mask: Tensor, keys: int) -> Tensor | str:
        """Most models give every layer the same mask, so the last one is kept."""
        if self._last_mask is None or self._last_mask[0] is not mask or self._last_mask[1] != keys:
            is_boolean = mask.dtype == torch.bool
            if not _is_by_key(mask, keys) or not (is_boolean or self.masks_padding):
                return f"unsupported mask of shape {list(mask.shape)}: it is not plain padding"
            with self.run.aside():
                self._last_mask = mask, keys, mask[:, 0, 0] if is_boolean else mask[:, 0, 0] == 0
        return self._last_mask[2]


def _lengths(call: Call) -> str:
    return f"{call.tokens} queries to {call.keys} keys"


def _is_by_key(mask: Tensor, keys: int) -> bool:
    """Judged without its values: reading them would wait for the GPU."""
    (_, heads, rows, length), (_, by_head, by_row, _) = mask.shape, mask.stride()
    return length == keys and (heads == 1 or not by_head) and (rows == 1 or not by_row)
