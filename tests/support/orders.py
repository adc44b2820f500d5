"""A mixed table with skewed amounts, categories and missing values, whose first rows are each wrong."""

import numpy as np
import pandas as pd

# What each of those rows' reasons must name.
FAULTS = ("age", "income", "weight", "amount", "channel", "country")


def orders(seed, n=2000):
    rng = np.random.default_rng(seed)
    quantity, price, height = rng.geometric(0.3, n), rng.lognormal(3, 1, n), rng.normal(170, 10, n)
    region = rng.integers(8, size=n)
    quantity[3], price[3], height[2], region[5] = 3, 20, 185, 0
    table = pd.DataFrame(
        {
            "quantity": quantity,
            "price": price,
            "amount": quantity * price,
            "height": height,
            "weight": 0.9 * height - 85 + rng.normal(0, 2, n),
            "age": rng.uniform(18, 80, n),
            "income": rng.lognormal(10, 1, n),
            "channel": rng.choice(["web", "shop", "phone"], n, p=[0.6, 0.3, 0.1]),
            "region": [f"r{one}" for one in region],
            "country": [f"c{one // 2}" for one in region],
        }
    ).round(2)
    for row, cell in enumerate(zip(FAULTS, (210, 9e8, 52, 900, f"fax{seed}", "c3"), strict=True)):
        table.loc[row, cell[0]] = cell[1]
    for name in ("price", "weight", "channel"):
        table.loc[rng.integers(len(FAULTS), n, n // 25), name] = None
    return table
