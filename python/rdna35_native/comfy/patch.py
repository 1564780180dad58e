"""Ties rules to a cloned model, through its attention override and ComfyUI's wrappers."""

import dataclasses
import logging
import sys
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..measure.timing import synchronize
from ..policy.baseline import Baselines
from ..policy.forward import live
from ..policy.report import Report, counted
from ..policy.rules import Rule
from ..policy.tracing import untraced
from ..runtime.extension import watch_for_cancelling
from . import compiled, families
from .call import SLOT, Attention, HostCall, backends
from .forward import HostForward
from .sampling import Sampling, first_stream, held_frames
from .schedule import Schedule

_KEY = "rdna35"
_WRAPPERS = "outer_sample", "sampler_sample", "predict_noise", "apply_model"
_RUNS_KEPT = 64
_FINGERPRINT = 256


def patch_of(model: Any) -> "Patch | None":
    patch: Patch | None = model.get_attachment(_KEY)
    return patch


def with_rule(model: Any, rule: Rule) -> Any:
    """A clone that follows the rule, and those of the RDNA35 nodes before it."""
    host = sys.modules["comfy.model_management"]
    watch_for_cancelling(host.throw_exception_if_processing_interrupted)
    earlier = patch_of(model)
    patch = Patch((*earlier.rules, rule) if earlier else (rule,))
    clone = without_patch(model)
    clone.set_attachments(_KEY, patch)
    options = clone.model_options["transformer_options"]
    options[SLOT] = Override(patch, options.get(SLOT))
    for kind in _WRAPPERS:
        clone.add_wrapper_with_key(kind, _KEY, getattr(patch, kind))
    return clone


def without_patch(model: Any) -> Any:
    """A clone with every other node's changes, and none of ours."""
    clone = model.clone()
    clone.remove_attachments(_KEY)
    options = clone.model_options.setdefault("transformer_options", {})
    if other := _other(options.pop(SLOT, None)):
        options[SLOT] = other
    for kind in _WRAPPERS:
        clone.remove_wrappers_with_key(kind, _KEY)
    return clone


def _other(occupant: Attention | None) -> Attention | None:
    return occupant.previous if isinstance(occupant, Override) else occupant


@dataclasses.dataclass(eq=False)
class Override:
    patch: "Patch"
    previous: Attention | None

    def __call__(self, func: Attention, *arguments: Any, **keywords: Any) -> Tensor:
        call = HostCall(func, *arguments, **keywords)
        if not torch.compiler.is_compiling():
            return self._take(call)
        out = compiled.attend(call)
        return untraced(self._take)(call) if out is None else out

    def container_function(self, *arguments: Any, **keywords: Any) -> Tensor:
        """Newer hosts call this with q, k and v in containers, and do not say which backend."""
        return self(backends().optimized_attention, *arguments, **keywords)

    def _take(self, call: HostCall) -> Tensor:
        forward = live.get()
        if not isinstance(forward, HostForward):
            sampling = self.patch.sampling
            with HostForward(sampling.run, sampling.rules, None, previous=self.previous) as alone:
                return alone.take(call)
        if forward.is_busy:  # it has come back through another node's override
            call.previous = self.previous
            return call.delegate()
        return forward.take(call)


class Patch:
    """ComfyUI caches it with the node's output, so whatever belongs to a run starts afresh.

    The wrappers keep the host's parameter names, which other wrappers may call them by.
    """

    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self.rules = rules
        self.latest: Report | None = None
        self._runs = 0
        self._baselines: Baselines = {}
        self._results: deque[tuple[Tensor, Report]] = deque(maxlen=_RUNS_KEPT)
        self._shapes: list[torch.Size] | None = None
        self.sampling = self._idle = Sampling(rules, {}, "No sampler has run this patched model.")

    def report(self, samples: Tensor | None) -> str:
        """Of the run that made this latent. Several samplers may share one patched model."""
        if self.latest is None:
            return self._idle.report(0).detail
        if samples is None:
            return str(self.latest)
        given = _fingerprint(samples.flatten(1))
        for made, report in reversed(self._results):
            if torch.equal(made.to(given), given):
                return str(report)
        return (
            f"{self.latest}\n\nThis is the model's latest run, which may not be the one that you "
            "mean: the latent is not a result of this model's, or has been changed since."
        )

    def outer_sample(self, executor: Any, *arguments: Any, **named: Any) -> Any:
        self._shapes, earlier = named.get("latent_shapes"), self.latest
        out = executor(*arguments, **named)
        if self.latest and self.latest is not earlier:
            picture = first_stream(out, self._shapes or [out.shape])
            self._results.append((_fingerprint(picture), self.latest))
        return out

    def sampler_sample(
        self,
        executor: Any,
        model_wrap: Any,
        sigmas: Tensor,
        extra_args: Any,
        callback: Any,
        noise: Tensor,
        latent_image: Tensor | None = None,
        denoise_mask: Tensor | None = None,
        *rest: Any,
        **named: Any,
    ) -> Any:
        self._runs += 1
        title = f"Run {self._runs} of this patched model, {counted(len(sigmas) - 1, 'step')}."
        sampling = Sampling(self.rules, self._baselines, title)
        sampling.schedule = Schedule.of(executor.class_obj, sigmas)
        sampling.held = held_frames(denoise_mask, self._shapes or [noise.shape])
        sampling.windows(model_wrap.inner_model)
        given = sigmas, extra_args, sampling.schedule.following(callback), noise, latent_image
        self.sampling, start = sampling, time.perf_counter()
        try:
            out = executor(model_wrap, *given, denoise_mask, *rest, **named)
            synchronize(noise.device)
        except BaseException:  # as which ComfyUI cancels. The GPU may be in no state to be asked.
            self.latest = Report("The run did not finish.", title, False)
            raise
        finally:
            self.sampling = self._idle
        self.latest = sampling.report(time.perf_counter() - start)
        level = logging.INFO if self.latest.went_sparse else logging.WARNING
        logging.log(level, "rdna35: %s", self.latest.headline)
        return out

    def predict_noise(self, executor: Any, *arguments: Any, **named: Any) -> Any:
        """Around all the forwards that guidance combines."""
        self.sampling.groups = {}
        return executor(*arguments, **named)

    def apply_model(
        self,
        executor: Any,
        x: Tensor,
        t: Tensor,
        c_concat: Tensor | None = None,
        c_crossattn: Tensor | None = None,
        control: Any = None,
        transformer_options: Mapping[str, Any] = {},
        **conds: Any,
    ) -> Any:
        """Runs outside torch.compile, and after every other node has had the override's slot."""
        model, sampling = executor.class_obj, self.sampling
        previous = _other(transformer_options.get(SLOT))
        options = {**transformer_options, SLOT: Override(self, previous)}
        size = (conds.get("latent_shapes") or [x.shape])[0][2:]
        inputs = families.Inputs(size, 0 if c_crossattn is None else c_crossattn.shape[1], conds)
        with sampling.forward(model, t, inputs, options, previous), sampling.graphs_apart(model):
            return executor(x, t, c_concat, c_crossattn, control, options, **conds)


def _fingerprint(values: Tensor) -> Tensor:
    """A few of [B, values], spread evenly."""
    flat = values.flatten()
    return flat[:: len(flat) // _FINGERPRINT | 1].to("cpu", copy=True)
