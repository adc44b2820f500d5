"""The bitset counts of one level of Apriori."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import torch
from benchmarks.harness import Case, Contest

from gpudm.kernels.bitset_counts import bitset_counts, words_for


def plain_pytorch(bits: torch.Tensor, itemsets: torch.Tensor) -> torch.Tensor:
    """PyTorch has no popcount, so it adds the bits of each byte by halves."""
    counts = []
    for part in itemsets.long().split(max(1, (1 << 26) // bits.shape[1])):
        common = bits[part[:, 0]]
        for items in part.T[1:]:
            common &= bits[items]
        x = common.view(torch.uint8)
        x = x - ((x >> 1) & 0x55)
        x = (x & 0x33) + ((x >> 2) & 0x33)
        counts.append(((x + (x >> 4)) & 0x0F).sum(1))
    return torch.cat(counts)


def contest(n_baskets: int, n_items: int, length: int) -> Contest:
    draws = torch.Generator("cuda").manual_seed(0)
    shape = (n_items, 8 * words_for(n_baskets))
    bits = torch.randint(256, shape, generator=draws, dtype=torch.uint8, device="cuda").view(torch.int64)
    itemsets = torch.tensor(list(combinations(range(n_items), length)), dtype=torch.int32, device="cuda")
    peers = {"PyTorch": partial(plain_pytorch, bits, itemsets)}
    return Contest(partial(bitset_counts, bits, itemsets), peers, torch.equal)


def cases() -> Iterator[Case]:
    peers = {"PyTorch": 5.0}
    yield Case(
        "bitset counts, pairs of 200 items, 10M baskets", partial(contest, 10**7, 200, 2), peer_targets=peers
    )
    yield Case(
        "bitset counts, fours of 40 items, 1M baskets", partial(contest, 10**6, 40, 4), peer_targets=peers
    )
