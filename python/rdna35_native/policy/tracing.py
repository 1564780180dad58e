"""What an adapter needs in order to work inside torch.compile."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._dynamo.eval_frame import _FrameAction as FrameAction
from torch._C._dynamo.eval_frame import _FrameExecStrategy as FrameExecStrategy
from torch._C._dynamo.eval_frame import set_code_exec_strategy
from torch.overrides import TorchFunctionMode

from .callers import named_modules, running

untraced: Callable[[Callable[..., Any]], Callable[..., Any]] = torch.compiler.disable


def only_inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """torch.compile may trace through it, but must not compile it, or what it calls, by itself.

    After a graph break it would do that to a mode's handler, and then run the graph of one tensor
    method in place of another's.
    """
    set_code_exec_strategy(function.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))
    return function


class TransparentMode(TorchFunctionMode):
    """Changes nothing. torch always guards on modes, so graphs made under it stay apart."""

    @only_inlined
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is torch.Tensor.unflatten:  # its super() would break the graph
            func = torch.unflatten
        return func(*args, **(kwargs or {}))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def traced_path() -> str | None:
    """From the module that torch.compile is compiling down to the one that it is tracing.

    A graph has no Python stack, so it holds this. Being relative, one graph serves every block.
    """
    from torch._dynamo.symbolic_convert import InstructionTranslator

    traced = list(InstructionTranslator.current_tx().output.current_tx.nn_module_stack)
    root = running()
    if not traced or root is None:
        return ""
    innermost = int(traced[-1].partition("@")[0])  # the keys are "id" or "id@count"
    return next((name for name, module in named_modules(root) if id(module) == innermost), None)
