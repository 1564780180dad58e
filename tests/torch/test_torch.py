"""The installed operators as citizens of PyTorch."""

import inspect
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import engines
import rdna35_native as rdna35
from cases import BF16, FP16, structured
from rdna35_native import ops


def model(q, k, v, mask, height):
    """Text, then a picture 16 tokens wide."""
    text = q.shape[2] - 16 * height
    layout = {"grid": (height, 16), "grid_start": text, "exact_ranges": [(0, text)]}
    x = rdna35.pisa(q, k, v, mask, **layout)
    x = rdna35.attention(x, k, v, mask, tolerance=0.5, **layout)
    return rdna35.block_diagonal(x, k, v, causal=True).transpose(1, 2).flatten(2) * 2


TALL = 200  # rows enough for attention() to go sparse


def model_inputs(text, height):
    tokens = text + 16 * height
    return *structured(tokens, 64), torch.rand(tokens) < 0.9, height


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("attention", {"grid": [10, 20], "tolerance": 0.2, "key_exact_ranges": [0, 9]}),
        ("attention_report", {}),
        ("block_sparse", {}),
        ("pisa_groups", {"grid": [10, 20]}),
        ("pisa", {}),
        ("pisa", {"grid": [10, 20], "exact_blocks": 2, "exact_ranges": [0, 9], "scale": 0.1}),
        ("pisa_routes", {"exact_budget": 0.5}),
        ("pisa", {"method": "grouped"}),
        ("pisa_blocks", {"method": "grouped"}),
        ("block_diagonal", {"causal": True}),
    ],
    ids=str,
)
def test_opcheck(device, name, options):
    qkv = structured(200, 64, batch=2)
    for args in (qkv, tuple(x[0] for x in qkv)):
        args += (torch.eye(4, dtype=torch.bool),) * (name == "block_sparse")
        results = torch.library.opcheck(getattr(torch.ops.rdna35, name).default, args, options)
        assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    "name", ["attention", "attention_report", "pisa", "pisa_routes", "pisa_groups", "block_sparse"]
)
def test_a_wrapper_has_its_operators_parameters_and_defaults(name):
    parameters = inspect.signature(getattr(ops, name)).parameters.values()
    schema = getattr(torch.ops.rdna35, name).default._schema.arguments
    assert [(p.name, p.kind == p.KEYWORD_ONLY, p.default) for p in parameters] == [
        (
            a.name,
            a.kwarg_only,
            a.default_value if a.has_default_value() else inspect.Parameter.empty,
        )
        for a in schema
    ]


@torch._dynamo.config.patch(error_on_recompile=True)
def test_one_compilation_serves_every_shape(device):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for text, height in ((20, 13), (77, 9), (5, TALL)):
        inputs = model_inputs(text, height)
        assert torch.equal(compiled(*inputs), model(*inputs))


def test_export(device):
    class Model(torch.nn.Module):
        def forward(self, q, k, v, mask):
            return model(q, k, v, mask, 10)

    tokens = torch.export.Dim("tokens", min=170, max=10_000)
    shapes = {2: tokens}, {2: tokens}, {2: tokens}, {0: tokens}
    exported = torch.export.export(Model(), model_inputs(20, 10)[:4], dynamic_shapes=shapes)
    inputs = model_inputs(90, 10)
    assert torch.equal(exported.module()(*inputs[:4]), model(*inputs))


def test_inference_mode(device):
    inputs = model_inputs(20, 13)
    with torch.inference_mode():
        got = model(*inputs)
    assert torch.equal(got, model(*inputs))


@pytest.mark.parametrize("dtype", [BF16, FP16], ids=str)
def test_autocast(device, dtype):
    q, k, v, *rest = model_inputs(20, 13)
    with torch.autocast(device.type, dtype):
        got = model(q.float(), k.float(), v, *rest)
    assert torch.equal(got, model(q.to(dtype), k.to(dtype), v.to(dtype), *rest))


def test_several_threads(device):
    calls = [model_inputs(20 + i, 13 + i) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: model(*inputs), calls * 3))
    for inputs, got in zip(calls * 3, results, strict=True):
        assert torch.equal(got, model(*inputs))


@pytest.fixture
def ctrl_c_raises():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_raises")
def test_a_signal_ends_a_long_call_on_the_cpu():
    """Left alone, this call would take many minutes."""
    x = torch.zeros(1, 1, rdna35.MAX_TOKENS, 8, dtype=BF16)
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        torch.ops.rdna35.attention(x, x, x, tolerance=0)
    assert not torch.ops.rdna35.attention(*[x[:, :, :100]] * 3).any()


def test_routes_say_which_tokens_are_in_each_block(device):
    qkv = structured(5 + 16 * 16, 64)
    layout = {"grid": (16, 16), "grid_start": 5, "exact_ranges": [(0, 5)]}
    routes = rdna35.pisa_routes(*qkv, **layout)
    assert routes.exact.shape == (1, 2, 5, 5)
    assert torch.equal(routes.query_tokens, routes.key_tokens)
    assert routes.key_tokens[1, :10].tolist() == [*range(13, 21), 29, 30]
    assert routes.key_tokens[4, :6].tolist() == [0, 1, 2, 3, 4, -1]
    boxes = rdna35.pisa_routes(*qkv, torch.arange(261) > 20, method="anchored", **layout)
    assert boxes.key_tokens[0, :10].tolist() == [*range(5, 133, 16), 6, 22]
    no_queries = rdna35.pisa_routes(qkv[0][:, :, :0], *qkv[1:])
    assert [x.shape for x in no_queries] == [(1, 2, 0, 5), (0, 64), (5, 64)]


needs_gpu = pytest.mark.skipif(not engines.GPU, reason="needs a GPU that this build runs on")


@needs_gpu
def test_gpu_graph_capture():
    with torch.device("cuda"):
        captured, fresh = model_inputs(20, TALL), model_inputs(20, TALL)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = model(*captured)
    for old, new in zip(captured[:4], fresh, strict=False):
        old.copy_(new)
    graph.replay()
    assert torch.equal(out, model(*fresh))


@needs_gpu
def test_gpu_side_stream():
    with torch.device("cuda"):
        q, *rest = model_inputs(20, TALL)
    want, late = model(q, *rest), torch.zeros_like(q)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # work on any other stream would still see zeros
        got = model(late.copy_(q), *rest)
    torch.cuda.synchronize()
    assert torch.equal(got, want)


@needs_gpu
def test_gpu_and_cpu_tensors_do_not_mix():
    q, k, v = structured(100, 64)
    with pytest.raises(ValueError, match="k is not on q's device"):
        rdna35.pisa(q.cuda(), k, v.cuda())
