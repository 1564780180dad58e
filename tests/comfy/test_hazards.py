"""What the host and other packs do to a patch, and what users of other packs have suffered."""

import copy
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import comfy.model_management
import comfy.model_prefetch
import pytest
import torch
from comfy.ldm.modules.attention import attention_pytorch
from comfy_extras.nodes_hypertile import HyperTile
from torch.overrides import TorchFunctionMode

import pack
import tiny
from rdna35_native import MAX_TOKENS, devices, ops
from rdna35_native.policy import forward, run, tally
from tiny import ANIMA


def test_the_patch_is_local_and_bypassing_it_leaves_no_trace():
    case = ANIMA.but()
    network = case.model.model.diffusion_model

    def state():
        modules = [(vars(m).keys() - {"training"}, m._forward_pre_hooks) for m in network.modules()]
        patcher = case.model
        return copy.deepcopy(
            [modules, patcher.model_options, patcher.wrappers, patcher.attachments]
        )

    never_patched, before = case.sample(case.model), state()
    model = pack.sparse(case.model)
    assert not torch.equal(case.sample(model), never_patched)
    assert torch.equal(case.sample(case.model), never_patched)
    assert state() == before
    assert not model.object_patches


def test_another_nodes_object_patch_stays_in_force():
    case, seen = ANIMA.but(), []
    name = "diffusion_model.blocks.1.self_attn.attn_op"
    other, original = case.model.clone(), case.model.get_model_object(name)
    other.add_object_patch(name, lambda *a, **k: seen.append(1) or original(*a, **k))
    model = pack.sparse(other)
    case.sample(model)
    assert len(seen) == 2
    assert ": 3 a forward." in pack.report(model)


@pytest.mark.parametrize("order", ["before", "after", "after, chaining", "again at each step"])
def test_another_override_gets_each_dense_call_once(order, kernel_calls):
    seen = []

    def over(previous):
        def override(func, q, k, *arguments, **keywords):
            seen.append(k.shape[-2])
            if previous:
                return previous(func, q, k, *arguments, **keywords)
            return func(q, k, *arguments, **keywords)

        return override

    def take_the_slot(patcher, sigma, model_options):
        options = model_options["transformer_options"]
        if options[pack.SLOT] is not getattr(take_the_slot, "installed", None):
            options[pack.SLOT] = take_the_slot.installed = over(options[pack.SLOT])

    alone = pack.sparse(ANIMA.model, layers="1-")
    if order == "before":
        model = pack.sparse(pack.with_override(ANIMA.model, over(None)), layers="1-")
    elif order == "again at each step":
        model = alone.clone()
        model.add_callback("on_prepare_state", take_the_slot)
    else:
        ours = alone.model_options["transformer_options"][pack.SLOT]
        model = pack.with_override(alone, over(ours if "chaining" in order else None))
    out = ANIMA.sample(model)
    assert len(kernel_calls) == 2 * 2
    assert seen == 2 * [408, 512, 512, 512]
    assert "    6  cross-attention" in pack.report(model)
    assert "Another node overrides attention too" in pack.report(model)
    assert torch.equal(out, ANIMA.sample(alone))


def test_unknown_keywords_reach_another_override():
    seen = []

    def other(func, *arguments, **keywords):
        seen.append(keywords)
        return func(*arguments, **keywords)

    options = pack.sparse(pack.with_override(ANIMA.model, other)).model_options
    q = tiny.noise(1, 8, 16)
    out = attention_pytorch(q, q, q, heads=2, scale=0.5, novel="kept", **options)
    assert torch.equal(out, attention_pytorch(q, q, q, 2, scale=0.5))
    assert seen[0]["novel"] == "kept"


@pytest.mark.parametrize("cfg", [1.0, 2.0])
def test_hypertile_keeps_its_tiles(cfg, adaptive_calls):
    case = tiny.SDXL.but(latent=(1, 4, 32, 48), cfg=cfg)
    tiled = HyperTile.execute(case.model, 128, 1, 0, False)[0]
    assert pack.error(case.sample(pack.fast(tiled)), case.sample(tiled)) < 0.02
    q, k, *_ = adaptive_calls[0].tensors
    assert q.shape[0::2] == k.shape[0::2] == (6 * cfg, 256)


def test_an_earlier_wrapper_may_pass_its_arguments_by_name():
    def by_name(executor, x, t, c_concat, c_crossattn, control, options, **conds):
        return executor(x, t=t, c_crossattn=c_crossattn, transformer_options=options, **conds)

    wrapped = ANIMA.model.clone()
    wrapped.add_wrapper("apply_model", by_name)
    assert torch.equal(ANIMA.sample(pack.sparse(wrapped)), ANIMA.sample(pack.sparse(ANIMA.model)))


def test_a_cached_patch_reports_only_the_last_run():
    model = pack.sparse(ANIMA.model)
    assert "No sampler has run" in pack.report(model)
    ANIMA.sample(model, steps=3)
    ANIMA.sample(model.clone(), steps=1)
    assert pack.report(model).count("Run 2 of this patched model, 1 step.\n3 sparse calls")


def test_cancelling_leaves_nothing_behind(monkeypatch):
    model = pack.sparse(ANIMA.model, start_percent=0.5)
    want = ANIMA.sample(model)

    def cancel(*tensors, **options):
        comfy.model_management.interrupt_current_processing()
        comfy.model_management.throw_exception_if_processing_interrupted()

    with monkeypatch.context() as patched:
        patched.setattr(ops, "pisa", cancel)
        with pytest.raises(comfy.model_management.InterruptProcessingException):
            ANIMA.sample(model)
    assert "did not finish" in pack.report(model)
    assert forward.live.get() is None
    assert torch.equal(ANIMA.sample(model), want)
    assert "did not finish" not in pack.report(model)


def test_cancelling_ends_a_long_call_on_the_cpu():
    """Left alone, it would take many minutes. ComfyUI samples on a thread of its own."""
    pack.sparse(ANIMA.model)
    x = torch.zeros(1, 1, MAX_TOKENS, 8, dtype=torch.bfloat16)
    threading.Timer(0.5, comfy.model_management.interrupt_current_processing).start()
    with ThreadPoolExecutor(1) as worker:
        with pytest.raises(comfy.model_management.InterruptProcessingException):
            worker.submit(ops.attention, x, x, x, tolerance=0).result()
        assert not worker.submit(ops.attention, *[x[:, :, :100]] * 3).result().any()


@pytest.mark.parametrize("error", [RuntimeError, torch.OutOfMemoryError])
def test_a_native_error_is_raised_and_not_retried(error, monkeypatch):
    def fail(*tensors, **options):
        raise error("rdna35: the launch failed")

    seen = []
    model = pack.sparse(pack.with_override(ANIMA.model, lambda *a, **k: seen.append(1)))
    monkeypatch.setattr(ops, "pisa", fail)
    with pytest.raises(error, match="the launch failed"):
        ANIMA.sample(model)
    assert not seen


def test_tensors_kept_across_steps_are_made_while_a_newer_host_is_paused(monkeypatch):
    paused, made_while = [False], []

    @contextmanager
    def pause():
        paused[0] = True
        yield
        paused[0] = False

    def noting(real):
        return lambda *given: made_while.append(paused[0]) or real(*given)

    monkeypatch.setattr(comfy.model_prefetch, "pause_malloc_graph", pause, raising=False)
    monkeypatch.setattr(tally.Tally, "sample", noting(tally.Tally.sample))
    monkeypatch.setattr(run, "Baseline", noting(run.Baseline))
    ANIMA.sample(pack.sparse(ANIMA.model))
    assert made_while == (3 + 1) * [True]


def test_forwards_on_several_threads_keep_their_own_layers(monkeypatch):
    """As multi-GPU sampling runs them, here in lock step."""
    model, real = pack.sparse(ANIMA.model, layers="1-"), ops.pisa
    options = model.model_options["transformer_options"] | {"wrappers": model.wrappers}
    model.pre_run()

    def apply(width):
        x, text = tiny.noise(1, 16, 1, 32, width), tiny.noise(*ANIMA.text)
        with torch.no_grad():
            return model.model.apply_model(x, torch.ones(1), None, text, None, options)

    want, both = [apply(40), apply(50)], threading.Barrier(2, timeout=60)
    monkeypatch.setattr(ops, "pisa", lambda *a, **k: (both.wait(), real(*a, **k))[1])
    with ThreadPoolExecutor(2) as pool:
        got = list(pool.map(apply, [40, 50]))
    model.cleanup()
    assert all(map(torch.equal, got, want))
    assert "8 sparse calls in 4 forwards: 2 a forward." in pack.report(model)


def test_the_tensors_device_decides_and_not_the_models(monkeypatch):
    model = ANIMA.model.clone()
    model.load_device = torch.device("cuda", 1)
    monkeypatch.setattr(
        devices, "refusal", lambda on, *kind: "no code" if on.type == "cpu" else None
    )
    model = pack.sparse(model)
    model.load_device = torch.device("cpu")
    assert torch.equal(ANIMA.sample(model), ANIMA.sample(ANIMA.model))
    assert "    6  no code (layers 0-2)" in pack.report(model)


@pytest.mark.parametrize("node", [name for name in pack.NODES if name.endswith("Attention")])
def test_a_kernel_that_disagrees_with_the_reference_is_refused(node, monkeypatch):
    real = ops.pisa
    monkeypatch.setattr(devices, "_refusals", {})
    monkeypatch.setattr(ops, "pisa", lambda *a, **k: 1.1 * real(*a, **k))
    model, info = pack.run(node, model=ANIMA.model)
    assert model is ANIMA.model
    assert "wrong results" in info
    assert "wrong results" in pack.report(model)


class Reads(TorchFunctionMode):
    """Notes what would make our code wait for a GPU."""

    WAITING = r"item|tolist|numpy|cpu|nonzero|equal|tensor|__(float|int|bool|index)__"

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        caller = sys._getframe(1).f_code
        if re.fullmatch(self.WAITING, func.__name__) and "rdna35_native" in caller.co_filename:
            self.found.append((func.__name__, caller.co_name))
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("patch", [pack.fast, partial(pack.sparse, start_percent=0.2)])
def test_no_tensor_is_read_between_the_first_forward_and_the_last(patch, adaptive_calls):
    case = tiny.QWEN.but(conds={"attention_mask": torch.arange(37)[None].lt(20).long()})
    model, reads, counts = patch(case.model), Reads(), []
    case.sample(model)  # checks the device

    def count(executor, *arguments, **conds):
        counts.append(len(reads.found))
        out = executor(*arguments, **conds)
        counts.append(len(reads.found))
        return out

    model.wrappers["apply_model"] = {"first": [count], **model.wrappers["apply_model"]}
    with reads:
        case.sample(model, steps=5)
    assert counts == 10 * [1]
    assert reads.found[0] == ("tolist", "of")
    assert list(pack.table(model)) == [0, 1, 2]
