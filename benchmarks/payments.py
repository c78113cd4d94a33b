"""Generated payments in the columns of IBM's AML data, with 0.1% of them laundering.

Five patterns are planted. Ordinary rows fall into each of them too, so no model can be perfect,
and a tenth of the positives follow no pattern at all.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl

TARGET = "Is Laundering"
RATE = 0.001
BANKS, ACCOUNTS, MULES, DAYS = 3000, 400_000, 150, 18
START = np.datetime64("2022-09-01T00:00")

# name: (share of the payments, units to the dollar)
CURRENCIES = {
    "US Dollar": (0.40, 1),
    "Euro": (0.25, 0.85),
    "Yuan": (0.10, 6.7),
    "Yen": (0.06, 105),
    "Rupee": (0.06, 73),
    "UK Pound": (0.05, 0.77),
    "Ruble": (0.04, 78),
    "Saudi Riyal": (0.02, 3.75),
    "Bitcoin": (0.02, 0.00008),
}
FORMATS = {"Cheque": 0.38, "Credit Card": 0.27, "ACH": 0.13, "Cash": 0.12, "Wire": 0.10}


def payments(rows: int, seed: int = 0) -> pl.DataFrame:
    """Rows in order of time. Every seed draws on the same banks, accounts and patterns."""
    rng = np.random.default_rng(seed)
    shares, rates = np.array(list(CURRENCIES.values())).T
    payer, payee = (ACCOUNTS * rng.random((2, rows)) ** 2).astype(np.int64)
    minute = rng.integers(DAYS * 1440, size=rows)
    dollars = rng.lognormal(6.8, 2.0, rows)
    paid_in = rng.choice(len(shares), rows, p=shares)
    foreign = rng.choice(len(shares), rows, p=shares)
    received_in = np.where(rng.random(rows) < 0.03, foreign, paid_in)
    form = rng.choice(len(FORMATS), rows, p=list(FORMATS.values()))

    laundering = rng.random(rows) < RATE
    pattern = np.where(laundering, rng.choice(6, rows, p=[0.25, 0.2, 0.15, 0.15, 0.15, 0.1]), -1)
    code = {name: number for names in (FORMATS, CURRENCIES) for number, name in enumerate(names)}
    # Cash just under a reporting limit.
    at = np.flatnonzero(pattern == 0)
    form[at], dollars[at] = code["Cash"], rng.uniform(9000, 10_000, len(at))
    paid_in[at] = received_in[at] = code["US Dollar"]
    # Large transfers at night.
    at = np.flatnonzero(pattern == 1)
    form[at], dollars[at] = code["ACH"], rng.lognormal(11.5, 0.5, len(at))
    minute[at] = minute[at] // 1440 * 1440 + rng.integers(60, 240, len(at))
    # Wires that turn into Bitcoin.
    at = np.flatnonzero(pattern == 2)
    form[at], received_in[at] = code["Wire"], code["Bitcoin"]
    dollars[at] = rng.lognormal(9, 1, len(at))
    # Many payers to a few mule accounts.
    at = np.flatnonzero(pattern == 3)
    payee[at] = 200_000 + 997 * rng.integers(MULES, size=len(at))
    # Riyals through a few small banks.
    at = np.flatnonzero(pattern == 4)
    form[at], paid_in[at], received_in[at] = code["ACH"], code["Saudi Riyal"], code["Saudi Riyal"]
    payer[at] = payer[at] // BANKS * BANKS + 2000 + 37 * rng.integers(25, size=len(at))

    def amounts(currency: np.ndarray) -> np.ndarray:
        return np.where(
            currency == code["Bitcoin"], *(np.round(dollars * rates[currency], d) for d in (6, 2))
        )

    def named(numbers: np.ndarray, names: Iterable[str]) -> pl.Series:
        return pl.Series(list(names)).gather(numbers)

    bank_names = [f"{bank:05}" for bank in range(BANKS)]
    account_names = [f"8{account * 7919:08X}" for account in range(ACCOUNTS + BANKS)]
    table = {
        "Timestamp": (START + minute.astype("m8[m]")).astype("M8[us]"),
        "From Bank": named(payer % BANKS, bank_names),
        "Account": named(payer, account_names),
        "To Bank": named(payee % BANKS, bank_names),
        "Account_duplicated_0": named(payee, account_names),
        "Amount Received": amounts(received_in),
        "Receiving Currency": named(received_in, CURRENCIES),
        "Amount Paid": amounts(paid_in),
        "Payment Currency": named(paid_in, CURRENCIES),
        "Payment Format": named(form, FORMATS),
        TARGET: laundering.astype(np.int8),
    }
    return pl.DataFrame(table).sort("Timestamp", maintain_order=True)
