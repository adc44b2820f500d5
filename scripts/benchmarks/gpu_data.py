"""Seeded float32 tables, made on the card."""

import torch


def generate(kind: str, n: int, d: int, seed: int = 0) -> torch.Tensor:
    """'noise' has no structure to exploit; 'blobs' is 256 overlapping groups."""
    options = {"device": "cuda", "generator": torch.Generator("cuda").manual_seed(seed)}
    table = torch.randn(n, d, **options)
    if kind == "blobs":
        centres = torch.randn(256, d, device="cuda", generator=torch.Generator("cuda").manual_seed(99))
        table += 2 * centres[torch.randint(256, (n,), **options)]
    return table


def exact_distances(queries: torch.Tensor, references: torch.Tensor) -> torch.Tensor:
    """Float64, for checking a few rows of well-scaled data."""
    return torch.cdist(queries.double(), references.double())
