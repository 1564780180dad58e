"""What a user asks for: which calls to take, and how to compute them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor

from .. import ops
from .call import Call, Operands
from .groupings import Groupings
from .layout import Placement

QUALITIES = {"faithful": 0.02, "balanced": ops.DEFAULT_TOLERANCE, "fast": 0.2}
"""The tolerance of each."""
DEFAULT_QUALITY = "balanced"
CHECK_ROWS = 256
"""Of a call whose error is measured. The report shows only means over heads and calls."""
LONG = 3072
"""Calls with fewer queries or keys than this are not worth taking from the host."""
WHOLE_RUN = (0.0, 1.0)
NOT_SELECTED = "the layer is not selected"


class Site(NamedTuple):
    """What is known of a call that is not cross-attention."""

    layer: int | None
    placement: Placement | None
    """Present if the call is proved to be the picture's self-attention."""
    doubt: str = ""
    """Why it is not."""
    is_plausible: bool = True
    """False if it cannot be that, or does not come from the model itself."""


class Request(NamedTuple):
    operands: Operands
    scale: float | None
    site: Site
    groupings: Groupings


class Outcome(NamedTuple):
    method: str
    out: Tensor
    exact_share: Tensor | None = None
    """[B, H] like the error, if they were measured."""
    error: Tensor | None = None


class Rule(ABC):
    window = WHOLE_RUN
    """The part of the schedule in which it applies."""
    verbose = False

    @abstractmethod
    def declines(self, call: Call, site: Site) -> str | None:
        """Why it leaves the call alone."""

    @abstractmethod
    def attend(self, request: Request, measured: bool) -> Outcome:
        """`measured` asks for the error too, if the operator can give it."""


class Decision(NamedTuple):
    layer: int | None
    site: Site | None
    rule: Rule | str
    """The one that takes the call, or why none does."""


class Adaptive(Rule):
    """Every long self-attention call, each as sparse as the quality's tolerance allows."""

    def __init__(self, quality: str) -> None:
        if quality not in QUALITIES:
            choices = ", ".join(QUALITIES)
            raise ValueError(f"rdna35: quality must be one of {choices}, got {quality!r}")
        self.name, self.tolerance = quality, QUALITIES[quality]

    def declines(self, call: Call, site: Site) -> str | None:
        if not site.is_plausible:
            return site.doubt
        if call.tokens < LONG:
            return f"short sequence: {call.tokens} tokens, too few to gain"
        return None

    def attend(self, request: Request, measured: bool) -> Outcome:
        operands, scale, site, _ = request
        options = _layout(site.placement)
        options["tolerance"], options["scale"] = self.tolerance, scale
        if measured:
            return Outcome(
                self.name, *ops.attention_report(*operands, check_rows=CHECK_ROWS, **options)
            )
        return Outcome(self.name, ops.attention(*operands, **options))


@dataclass(frozen=True, eq=False)
class Budgeted(Rule):
    """One of pisa's methods at a fixed budget, on the chosen layers and steps."""

    method: str
    budget: float
    layers: tuple[range, ...]
    window: tuple[float, float] = WHOLE_RUN
    min_tokens: int = 0
    verbose: bool = False
    guard: Adaptive | None = None
    """Takes the calls with no known grid, where no budget is safe. Without it they stay dense."""

    @cached_property
    def name(self) -> str:
        return f"{self.method}, {100 * self.budget:g}% exact"

    def selects(self, layer: int | None) -> bool:
        return layer is not None and any(layer in layers for layers in self.layers)

    def declines(self, call: Call, site: Site) -> str | None:
        if not site.is_plausible or not (site.placement or self.guard):
            return site.doubt
        if not self.selects(site.layer):
            return NOT_SELECTED
        if call.tokens < self.min_tokens:
            return f"short sequence: {call.tokens} tokens, and min_tokens is {self.min_tokens}"
        return None

    def attend(self, request: Request, measured: bool) -> Outcome:
        operands, scale, site, groupings = request
        layout, groups = _layout(site.placement), None
        if self.method == ops.TOP_K:  # the checkpoint was trained for it, on plain runs of tokens
            layout = {name: value for name, value in layout.items() if "grid" not in name}
        elif self.guard and not site.placement and self.budget < 1:
            return self.guard.attend(request, measured)
        elif self.method == "grouped" and site.placement:
            groups = groupings.of(site.layer, operands, layout)
        layout.update(method=self.method, exact_budget=self.budget, scale=scale)
        return Outcome(self.name, ops.pisa(*operands, groups=groups, **layout))


def _layout(placement: Placement | None) -> dict[str, Any]:
    """As the operators take it."""
    if placement is None:
        return {}
    grid, queries, keys = placement
    layout = {"grid": grid, "grid_start": queries.start, "exact_ranges": queries.conditioning}
    if keys != queries:
        layout.update(key_grid_start=keys.start, key_exact_ranges=keys.conditioning)
    return layout
