"""A forward inside ComfyUI, where other nodes override attention too."""

import dataclasses

from torch import Tensor

from ..policy.call import Call
from ..policy.callers import Caller
from ..policy.forward import Forward
from .call import Attention, HostCall


@dataclasses.dataclass(eq=False)
class HostForward(Forward):
    previous: Attention | None = None
    """Another node's override, which gets the calls that stay dense."""
    options: dict[str, object] = dataclasses.field(default_factory=dict)

    def attend(self, call: Call, caller: Caller | None) -> Tensor:
        assert type(call) is HostCall
        call.previous, call.module = self.previous, caller and caller.module
        return super().attend(call, caller)
