"""Seeded random files: well-formed ones agree with the csv module, and no damage is a crash."""

import csv
import io
import random
import warnings
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import read_table, write_table
from lookalike.tables import Schema, read_batches

PIECES = ["a", "b c", "北京", '"', ",", ";", "\t", "\n", "\r\n", "7", "0", ".", "é", "😀", " "]
DAMAGE = [
    b'"',
    b",",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b";",
    b"-",
    b"9999",
    b"e",
    b":",
    b"/",
    b"%",
    b"",
]
TABLE = pl.DataFrame(
    {
        "day": [f"2024-01-{day} 09:30" for day in range(10, 30)],
        "amount": [f"{n},234.5" for n in range(1, 21)],
        "n": range(20),
        "城市": ["北京", "a,b"] * 10,
    }
)


@pytest.mark.parametrize("seed", range(25))
def test_cells_agree_with_the_csv_module(saved, small_blocks, seed):
    rng = random.Random(seed)
    pieces = rng.sample(PIECES, 6)
    rows = [
        [str(n), *("x" + "".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(2))]
        for n in range(400)
    ]
    text = io.StringIO()
    dialect = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([0, 1])}
    csv.writer(text, **dialect).writerows([["n", "a", "b"], *rows])
    path = saved(text.getvalue(), rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    table = read_table(path)
    assert table.rows() == [(int(n), a.strip(), b.strip()) for n, a, b in rows]
    assert_frame_equal(pl.concat(read_batches(path, batch_rows=99)), table)


CELLS = [
    lambda rng: rng.randrange(-50, 5000),
    lambda rng: round(rng.uniform(0, 500), 2),
    lambda rng: rng.choice(["北京", "New York", "Paris, TX", "ok"]),
    lambda rng: f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
    lambda rng: f"A{rng.randrange(999)}",
]


@pytest.mark.parametrize("seed", range(4))
def test_every_row_of_a_small_table_with_gaps_is_read(saved, seed):
    rng = random.Random(seed)
    for _ in range(40):
        makers, gaps = rng.choices(CELLS, k=rng.randint(2, 9)), rng.choice([0, 0.2, 0.6])
        rows = [
            [make(rng) if rng.random() >= gaps else None for make in makers]
            for _ in range(rng.randint(1, 12))
        ]
        rows = [row for row in rows if row.count(None) < len(row)]
        names = [f"name {letter}" for letter in "abcdefghi"[: len(makers)]]
        above = rng.choice([[], [["Report"], []], [["Made by:", "Finance"], []]])
        text = io.StringIO()
        csv.writer(text, delimiter=rng.choice(",;\t")).writerows([*above, names, *rows])
        table = read_table(saved(text.getvalue()))
        assert (table.columns, len(table)) == (names, len(rows)), text.getvalue()


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        place = rng.randrange(len(content))
        content[place : place + rng.choice([0, 1, 1, 5])] = rng.choice([*DAMAGE, rng.randbytes(1)])
    return bytes(content[: rng.choice([None, None, None, rng.randrange(len(content))])])


def cut_short(content, rng):
    return content[: rng.randrange(len(content))]


def damaged_inside(content, rng):
    """A sound archive with one damaged member."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(out, "w") as copy:
        victim = rng.choice(["xl/worksheets/sheet1.xml"] * 9 + book.namelist())
        for name in book.namelist():
            copy.writestr(
                name, damaged(book.read(name), rng) if name == victim else book.read(name)
            )
    return out.getvalue()


@pytest.mark.parametrize(
    ("extension", "damage", "rounds"),
    [
        ("csv", damaged, 150),
        ("xlsx", damaged, 40),
        ("xlsx", damaged_inside, 80),
        ("parquet", cut_short, 20),
    ],
)
def test_damage_gives_a_table_or_a_value_error(tmp_path, extension, damage, rounds):
    path, rng, refused = tmp_path / f"table.{extension}", random.Random(0), 0
    write_table(TABLE, path)
    content = path.read_bytes()
    for _ in range(rounds):
        path.write_bytes(damage(content, rng))
        try:
            with warnings.catch_warnings(action="ignore"):
                table = read_table(path)
                Schema.infer(table).parse(table)
        except ValueError:
            refused += 1
    assert refused
