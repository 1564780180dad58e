"""A bad call is refused with a message that names the cause."""

import math
import subprocess
import sys

import pytest
import torch

import rdna35_native as rdna35
from cases import BF16, OPERATORS_REFUSAL, structured
from rdna35_native import ops


def ones(*shape, dtype=BF16):
    return torch.ones(1, dtype=dtype).expand(shape)


X = ones(2, 4, 100, 64)
LONG = ones(1, 1, rdna35.MAX_TOKENS + 1, 64)
WIDE = ones(2**20, 2**20, 64, 64)


@pytest.mark.parametrize(
    "operator", [rdna35.attention, rdna35.pisa, rdna35.pisa_routes, rdna35.block_diagonal]
)
@pytest.mark.parametrize(
    ("qkv", "message"),
    [
        ([X.float()] * 3, "q is float32; cast q, k and v to torch.bfloat16 or torch.float16"),
        ([X, X.half(), X], "one dtype, but q is bfloat16 and k float16"),
        ([X[0, 0]] * 3, "q has 2 dimensions"),
        ([X, X, X[0]], "v has 3 dimensions"),
        (
            [X, X, X[:, :, :99]],
            r"k and v must have one shape, got \[2, 4, 100, 64\] and \[2, 4, 99",
        ),
        ([X[..., :32], X, X], "q has head size 32 but k has 64"),
        ([X[..., :60]] * 3, "multiple of 8, got 60"),
        ([ones(1, 1, 9, 264)] * 3, "head size is 264; the limit is 256"),
        ([X, X[:, :3], X[:, :3]], "q's 4 heads must be a multiple of k's 3"),
        ([X[:1], X, X], "k's batch must be q's or 1"),
        ([LONG] * 3, "2097153 tokens; the limit is 2097152"),
        ([WIDE] * 3, "split the batch"),
        ([X, X.to_sparse(), X], "k must be a dense tensor"),
        ([X, X.to("meta"), X], "device"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tensors(operator, qkv, message):
    with pytest.raises(ValueError, match=message):
        operator(*qkv)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exact_budget": 1.5}, "exact_budget must be between 0 and 1, got 1.5"),
        ({"exact_budget": -0.1}, "exact_budget"),
        ({"exact_budget": math.nan}, "exact_budget"),
        ({"exact_blocks": -1}, "exact_blocks must not be negative"),
        ({"exact_blocks": 2.5}, r"exact_blocks must be Optional\[int\], got 2.5"),
        ({"exact_budget": "half"}, "exact_budget must be float, got 'half'"),
        ({"method": "fast"}, "method must be 'hyd', 'anchored', 'grouped' or 'topk', got 'fast'"),
        ({"method": 1}, "method must be str, got 1"),
        ({"groups": torch.zeros(1, 1024).short()}, "groups needs the method 'grouped'"),
        ({"groups": torch.zeros(1, 1024), "method": "grouped"}, "from pisa_groups: int16"),
        ({"groups": torch.zeros(1, 9).short(), "method": "grouped"}, r"\[1, 9\], not \[2, 1024"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options_of_pisa(options, message):
    with pytest.raises(ValueError, match=message):
        rdna35.pisa(X, X, X, **options)


@pytest.mark.parametrize("rows", [0, -128, 100, 4096])
def test_bad_check_rows(rows):
    with pytest.raises(ValueError, match=f"a multiple of 128 up to 2048, got {rows}"):
        rdna35.attention_report(X, X, X, check_rows=rows)


@pytest.mark.parametrize("tolerance", [-0.1, 1.5, math.nan, None])
def test_a_bad_tolerance(tolerance):
    with pytest.raises(ValueError, match=r"tolerance must be (between 0 and 1|float), got"):
        rdna35.attention(X, X, X, tolerance=tolerance)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (torch.ones(2, 2), "block_mask must be torch.bool"),
        (torch.ones(100, 100) > 0, r"\[2, 4, 2, 2\] for blocks of 64 .* got \[100, 100\]"),
        (torch.ones(3, 2, 2) > 0, "block_mask must have shape"),
        (torch.ones(1, 2) > 0, "block_mask must have shape"),
        (torch.ones(2) > 0, "block_mask must have shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_block_mask(mask, message):
    with pytest.raises(ValueError, match=message):
        rdna35.block_sparse(X, X, X, mask)


@pytest.mark.parametrize("operator", [rdna35.attention, rdna35.pisa])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 0.0}, "scale must be between"),
        ({"scale": math.inf}, "scale must be between"),
        ({"scale": math.nan}, "scale must be between"),
        ({"grid": (10.0, 10.0)}, r"grid must be .*int.*, got \(10.0, 10.0\)"),
        ({"grid": 100}, "grid must be .*, got 100"),
        ({"grid": (2**70, 1)}, "grid must be"),
        ({"grid": (9, 10), "grid_start": 1.0}, "grid_start must be .*, got 1.0"),
        ({"exact_ranges": [(0, 5.5)]}, "exact_ranges must be .*int"),
        ({"exact_ranges": 5}, r"\(begin, end\) pairs, got 5"),
        ({"key_mask": [True] * 100}, "key_mask must be .*Tensor"),
        ({"key_grid_start": 3}, "key_grid_start needs a grid"),
        ({"grid": (10, 10), "key_grid_start": 3}, "at key_grid_start 3 does not fit in k's 100"),
        ({"key_exact_ranges": [(5, 101)]}, "key_exact_ranges needs 0 <= begin <= end <= 100"),
        ({"grid": ()}, r"grid must be \(H, W\) or \(F, H, W\)"),
        ({"grid": (100,)}, r"grid must be \(H, W\) or \(F, H, W\)"),
        ({"grid": (-10, -10)}, "positive sizes"),
        ({"grid": (9, 10)}, "holds 90 tokens, but q has 100; pass grid_start"),
        ({"grid": (2**62, 4)}, "past the limit"),
        ({"grid": (9, 10), "grid_start": 11}, "at grid_start 11 does not fit"),
        ({"grid": (9, 10), "grid_start": -1}, "at grid_start -1 does not fit"),
        ({"grid_start": 3}, "grid_start needs a grid"),
        ({"exact_ranges": [(5, 101)]}, r"begin <= end <= 100, got \(5, 101\)"),
        ({"exact_ranges": [(9, 5)]}, r"got \(9, 5\)"),
        ({"exact_ranges": [(0, 1)] * 17}, "17 ranges; the limit is 16"),
        ({"exact_ranges": (0, 5)}, r"\(begin, end\) pairs, got 0"),
        ({"exact_ranges": [(1, 2, 3), (4,)]}, r"\(begin, end\) pairs"),
        ({"key_mask": torch.ones(100)}, "key_mask must be torch.bool"),
        ({"key_mask": torch.ones(3, 100) > 0}, r"\[2, 100\] or .*, got \[3, 100\]"),
        ({"key_mask": torch.ones(2, 1, 100, 100) > 0}, "key_mask must have shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options(operator, options, message):
    with pytest.raises(ValueError, match=message):
        operator(X, X, X, **options)


def test_unsupported_says_why_without_raising():
    assert ops.unsupported(X, X, X) is None
    assert "torch.float32" in ops.unsupported(X, X.float(), X)
    assert "multiple of 8, got 60" in ops.unsupported(*[X[..., :60]] * 3)
    assert "the limit is 2097152" in ops.unsupported(LONG, LONG, LONG)
    assert "no gradient" in ops.unsupported(X, X, X.clone().requires_grad_())


def test_the_operator_takes_ranges_as_a_flat_list():
    with pytest.raises(OPERATORS_REFUSAL, match=r"got 3 numbers.* \(invalid argument\)$"):
        torch.ops.rdna35.pisa(X, X, X, exact_ranges=[0, 5, 9])


def test_too_many_pairs_of_blocks_for_a_shared_budget():
    huge = X[:1, :1, :1].expand(1, 2, rdna35.MAX_TOKENS, -1)
    with pytest.raises(ValueError, match="2147483648 pairs of blocks; this method's limit is"):
        rdna35.pisa(huge, huge, huge, method="anchored")


def test_bad_block_diagonal_calls():
    with pytest.raises(ValueError, match="one length, got 50 and 100"):
        rdna35.block_diagonal(X[:, :, :50], X, X)
    with pytest.raises(ValueError, match="scale must be between"):
        rdna35.block_diagonal(X, X, X, scale=-1.0)


def test_an_unknown_instruction_set(monkeypatch):
    monkeypatch.setenv("RDNA35_CPU_ISA", "sse9")
    with pytest.raises(ValueError, match=r"RDNA35_CPU_ISA must be .* got 'sse9'$"):
        rdna35.pisa(X, X, X)


@pytest.mark.parametrize("operator", [rdna35.attention, rdna35.pisa, rdna35.block_diagonal])
def test_asking_for_a_gradient(device, operator):
    q, k, v = structured(100, 64)
    with pytest.raises(RuntimeError, match="is for inference and has no gradient"):
        operator(q, k.requires_grad_(), v).sum().backward()


OUT_OF_MEMORY = """
import resource, sys, torch, rdna35_native as rdna35
device = sys.argv[1]
small = torch.randn(1, 2, 200, 64, device=device).bfloat16()
before = rdna35.pisa(small, small, small)
if device == "cpu":  # whether or not the system overcommits
    resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))
huge = small[0, 0, 0].repeat(4).expand(1, 256, 2**20, 256)
try:
    rdna35.pisa(huge, huge, huge)
except torch.OutOfMemoryError as error:
    print(error, torch.equal(before, rdna35.pisa(small, small, small)))
"""


def test_running_out_of_memory_leaves_the_process_usable(device):
    command = [sys.executable, "-c", OUT_OF_MEMORY, device.type]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert printed.startswith("rdna35: out of memory when allocating")
    assert printed.endswith("MiB True\n")
