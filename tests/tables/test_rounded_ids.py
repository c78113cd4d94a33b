import warnings

import numpy as np
import pandas as pd
import pytest

import lookalike as la
from lookalike.models import TableIndex
from lookalike.tables import Schema, read_batches, read_table

CARDS = ["6.22202E+18", "6.21700E+18", "6.22848E+18", "6.22588E+15"] * 10
CAUSE = "holds long ids that Excel has rounded, such as 6.22202E\\+18"
RANDOM = np.random.default_rng(0)


def table(name, cells, separator=","):
    rows = [(name, "amount", "y"), *((c, str(n % 17), str(n % 2)) for n, c in enumerate(cells))]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        table("卡号", CARDS),
        table("付款方", CARDS),
        table("card", CARDS[:1]),
        table("payer", [card.replace(".", ",") for card in CARDS], ";"),
        table("payer", [*CARDS, "11010119900101123X"]),
        table("account", ["12345678"] * 500 + CARDS[:1]),
        table("卡号", ["6222020000000000000", "6217000000000000000"] * 20),
    ],
    ids=["named", "repeated", "alone", "decimal comma", "beside text", "late", "as a number"],
)
def test_rounded_ids_are_named_and_not_compared(saved, small_blocks, content):
    path = saved(content)
    with pytest.warns(UserWarning, match=CAUSE):
        name = read_table(path).columns[0]
    with pytest.warns(UserWarning, match=CAUSE) as caught:
        list(read_batches(path, batch_rows=7))
    assert len(caught) == 1
    with pytest.warns(UserWarning, match=CAUSE):
        assert Schema.infer(path).kinds[name] == "identifier"


def test_they_are_found_in_a_frame(saved):
    frame = pd.read_csv(saved(table("payer", CARDS)))
    with pytest.warns(UserWarning, match=CAUSE):
        assert Schema.infer(frame).kinds["payer"] == "identifier"


@pytest.mark.parametrize(
    "cells",
    [
        [f"{value:.5E}" for value in RANDOM.uniform(1e17, 2e17, 5000)],
        [f"{value:.2E}" for value in RANDOM.uniform(1e17, 2e17, 500)],
        ["1E+12", "2.5E+12", "6.022E+23"] * 20,
        ["2.14332E+13", "1.42799E+13", "52000000000", "900000000"] * 20,
    ],
    ids=["six digits", "three digits", "settings", "of all sizes"],
)
def test_measurements_stay_numbers(saved, cells):
    with warnings.catch_warnings(action="error"):
        assert Schema.infer(saved(table("size", cells))).kinds["size"] == "number"


def test_whole_ids_that_end_in_zeros_are_not_rounded():
    ids = [622202000000 + n for n in range(20)]
    with warnings.catch_warnings(action="error"):
        Schema.infer({"id": np.array(ids, float), "card": [f"{n}0000" for n in ids]})


def test_a_given_kind_settles_it(saved):
    with warnings.catch_warnings(action="error"):
        schema = Schema.infer(saved(table("payer", CARDS)), kinds={"payer": "number"})
    assert schema.kinds["payer"] == "number"


@pytest.mark.filterwarnings("ignore:.*Excel has rounded")
def test_they_name_neither_rows_nor_groups(saved):
    path = saved(table("卡号", CARDS))
    with pytest.raises(ValueError, match=f"{CAUSE}.*cannot name a row"):
        TableIndex.build(path, id="卡号").rows_named(["6222021234567890123"])
    with pytest.raises(ValueError, match=f"{CAUSE}.*cannot tell groups apart"):
        la.fit(path, "y", group="卡号")
