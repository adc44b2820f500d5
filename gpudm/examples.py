"""Made-up tables for the guides: `python -m gpudm.examples FOLDER` writes them into a new folder."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

SHELF = "apples bananas beer bread butter cereal cheese coffee crisps eggs jam milk pasta rice sauce soap tea"
FILLER = "hello please help my the again today still urgent thanks why problem"
TOPICS = (
    "card declined payment checkout",
    "parcel late courier tracking",
    "password reset login locked",
    "refund return damaged item",
    "invoice address company tax",
    "cancel subscription renewal plan",
)


def customers(rng: Generator, n: int) -> pd.DataFrame:
    """Occasional, regular, wholesale and lapsed buyers."""
    kind = rng.choice(4, n, p=[0.45, 0.3, 0.05, 0.2])
    orders = np.array([4, 30, 60, 12])[kind] * rng.lognormal(0, 0.25, n)
    basket = np.array([25, 60, 900, 45])[kind] * rng.lognormal(0, 0.25, n)
    idle_days = np.array([60, 12, 8, 400])[kind] * rng.lognormal(0, 0.2, n)
    last_order = pd.Timestamp("2025-06-30") - pd.to_timedelta(idle_days.round(), unit="D")
    return pd.DataFrame(
        {"orders": orders.round().astype(int), "spend": (orders * basket).round(2), "last_order": last_order}
    )


def payments(rng: Generator, n: int) -> pd.DataFrame:
    """Every 400th amount has lost its decimal point, and as many cities lie in the wrong country."""
    place, quantity = rng.integers(3, size=n), rng.integers(1, 10, n)
    price = rng.uniform(5, 80, n).round(2)
    row = np.arange(n) % 400
    return pd.DataFrame(
        {
            "city": np.array(["Lyon", "Porto", "Turin"])[place],
            "country": np.array(["France", "Portugal", "Italy"])[(place + (row == 70)) % 3],
            "quantity": quantity,
            "price": price,
            "amount": (quantity * price * np.where(row == 30, 100, 1)).round(2),
        }
    )


def claims(rng: Generator, n: int) -> pd.DataFrame:
    """Fraud is likelier on a young policy, for a large amount, and without a police report."""
    months, amount = rng.integers(1, 61, n), rng.lognormal(7.5, 0.7, n).round()
    reported = rng.random(n) < 0.6
    log_odds = -5.3 + 3 * (months < 12) + 1.5 * (np.log(amount) - 7.5) + 2 * ~reported
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "vehicle": rng.choice(["car", "van", "motorbike"], n),
            "policy_months": months,
            "amount": amount,
            "police_report": np.where(reported, "yes", "no"),
            "fraud": (rng.logistic(size=n) < log_odds).astype(int),
        }
    )


def orders(rng: Generator, n: int) -> pd.DataFrame:
    """Items are bought independently, except that three of them often bring another."""
    bought = pd.DataFrame({item: rng.random(n) < 0.12 for item in SHELF.split()})
    for first, second, share in [("pasta", "sauce", 0.7), ("cereal", "milk", 0.6), ("beer", "crisps", 0.5)]:
        bought[second] |= bought[first] & (rng.random(n) < share)
    invoice, item = np.nonzero(bought.to_numpy())
    return pd.DataFrame({"invoice": invoice + 1, "item": bought.columns[item]})


def tickets(rng: Generator, n: int) -> pd.DataFrame:
    """A ticket's embedding is its topic's direction plus noise. The last five were sent twice."""
    topics = rng.integers(len(TOPICS), size=n - 5)
    texts = [
        " ".join([*rng.permutation(FILLER.split())[:3], *rng.permutation(TOPICS[topic].split())[:3]])
        for topic in topics
    ]
    embeddings = rng.normal(size=(len(TOPICS), 64))[topics] + rng.normal(size=(n - 5, 64))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    table = pd.DataFrame({"text": texts, "embedding": list(embeddings.astype(np.float32))})
    return pd.concat([table, table[-5:]], ignore_index=True)


def write(folder: Path) -> None:
    """Each table that can be applied gets 200 further rows, as `new_NAME`."""
    folder.mkdir(parents=True)
    for make, id_column in [(customers, "customer"), (payments, "payment"), (claims, "claim")]:
        table = make(np.random.default_rng(0), 2200)
        table.insert(0, id_column, [f"{id_column[0].upper()}{row:04}" for row in range(1, 2201)])
        table[:2000].to_csv(folder / f"{make.__name__}.csv", index=False)
        new_rows = table[2000:].drop(columns="fraud", errors="ignore")
        new_rows.to_csv(folder / f"new_{make.__name__}.csv", index=False)
    orders(np.random.default_rng(0), 2000).to_csv(folder / "orders.csv", index=False)
    table = tickets(np.random.default_rng(0), 1200)
    table[200:].to_parquet(folder / "tickets.parquet", index=False)
    table[:200].to_parquet(folder / "new_tickets.parquet", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m gpudm.examples", description=__doc__)
    parser.add_argument("folder", type=Path)
    try:
        write(parser.parse_args().folder)
    except FileExistsError as error:
        parser.error(f"{error.filename} exists already, and is left as it is. Use it, or name a new folder.")
    except OSError as error:
        parser.error(str(error))
