"""The nets, the trainer and the similarity modules beside LightGBM, TabM and plain torch.

python -m benchmarks.nets [main] [tabm] [other] [seqone] [rare] [speed] [topsim]

`tabm` needs `pip install tabm`, and runs `main` too.
"""

import sys
import time
import timeit
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
import torch
from sklearn import datasets, metrics, preprocessing
from torch import nn
from torch.nn import functional as F

import lookalike as la
from benchmarks import data
from benchmarks.payments import TARGET, payments
from benchmarks.tabular import MAIN, OTHER, Problem, lightgbm_answers, lightgbm_score, problem
from lookalike.nn import SeqOne, TopSim, predict_proba, train

TABM_SECONDS = 30  # a table
TABM_PATIENCE = 16
TABM_SIZE = {"k": 8, "d_block": 256}  # its defaults, 32 and 512, take minutes on two cores


def fastest(work: Callable[[], Any], repeat: int = 3) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeat))


@cache
def fitted(name: str, model: str = "net") -> tuple[Problem, Any, float]:
    """A problem, its model, and the seconds of the whole of `lookalike.fit`."""
    case, start = problem(name), time.perf_counter()
    result = la.fit(case.train, case.target, model, task=case.task)
    return case, result, time.perf_counter() - start


def scores(names: tuple[str, ...]) -> np.ndarray:
    print(f"{'':14}    net  seconds  LightGBM")
    table = []
    for name in names:
        case, model, seconds = fitted(name)
        table.append((case.score_model(model), seconds, lightgbm_score(case)[0]))
        print("{:14} {:.4f} {:8.1f} {:9.4f}".format(name, *table[-1]), flush=True)
    means = np.mean(table, 0)
    print("{:14} {:.4f} {:8.1f} {:9.4f}".format("mean", *means))
    return means


def tabm_inputs(case: Problem) -> tuple[torch.Tensor, torch.Tensor]:
    """Quantile-normalised numbers and category codes, of the training rows and then the test's."""
    features = pl.concat([case.train, case.test]).drop(case.target)
    numbers = features.select(pl.selectors.numeric().fill_null(strategy="mean")).to_numpy()
    noise = np.random.default_rng(0).normal(0, 1e-5, numbers[: len(case.train)].shape)
    normal = preprocessing.QuantileTransformer(output_distribution="normal", random_state=0)
    numbers = normal.fit(numbers[: len(case.train)] + noise).transform(numbers)
    codes = np.zeros((len(features), 0), np.int64)
    for column in features.select(pl.col(pl.String)):
        common = column.is_in(column.value_counts().filter(pl.col("count") >= 30)[:, 0].implode())
        codes = np.c_[codes, np.unique(np.where(common, column, ""), return_inverse=True)[1]]
    return torch.tensor(numbers).float(), torch.tensor(codes)


def tabm_run(case: Problem) -> tuple[float, float]:
    """TabM by its README's recipe: its best epoch's test score, and the seconds to that epoch."""
    import rtdl_num_embeddings as embeddings
    import tabm

    torch.manual_seed(0)
    numbers, codes = tabm_inputs(case)
    labels, regression = case.train[case.target].to_numpy(), case.task == "regression"
    if regression:
        y = torch.tensor((labels - labels.mean()) / labels.std()).float()
    else:
        y = torch.tensor(np.unique(labels, return_inverse=True)[1])
    held, learned = torch.randperm(len(y)).tensor_split([len(y) // 10])
    validation = case._replace(test=case.train[held.numpy()])
    bins = embeddings.compute_bins(numbers[learned], 48)
    model = tabm.TabM.make(
        n_num_features=numbers.shape[1],
        cat_cardinalities=[int(column.max()) + 1 for column in codes.T],
        d_out=1 if regression else int(y.max()) + 1,
        num_embeddings=embeddings.PiecewiseLinearEmbeddings(
            bins, 16, activation=False, version="B"
        ),
        **TABM_SIZE,
    )
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=3e-4, fused=True)

    def outputs(rows: torch.Tensor) -> torch.Tensor:
        return model(numbers[rows], codes[rows] if codes.shape[1] else None)

    @torch.no_grad()
    def answers(rows: torch.Tensor) -> np.ndarray:
        model.eval()
        found = torch.cat([outputs(batch) for batch in rows.split(512)])
        if regression:
            return found.mean(1)[:, 0].numpy() * labels.std() + labels.mean()
        return found.softmax(2).mean(1).numpy()

    start, best, waited = time.perf_counter(), -np.inf, 0
    while waited < TABM_PATIENCE and time.perf_counter() - start < TABM_SECONDS:
        model.train()
        for batch in learned[torch.randperm(len(learned))].split(256):
            found, wanted = outputs(batch).flatten(0, 1), y[batch].repeat_interleave(model.k)
            optimizer.zero_grad()
            loss = F.mse_loss(found[:, 0], wanted) if regression else F.cross_entropy(found, wanted)
            loss.backward()
            optimizer.step()
        waited += 1
        if (score := validation.score(answers(held))) > best:
            best, waited, seconds = score, 0, time.perf_counter() - start
            kept = {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(kept)
    return case.score(answers(torch.arange(len(y), len(numbers)))), seconds


def beside_tabm() -> None:
    ours, our_seconds, _ = scores(MAIN)
    runs = []
    for name in MAIN:
        runs.append(tabm_run(problem(name)))
        print("TabM {:9} {:.4f} {:8.1f}".format(name, *runs[-1]), flush=True)
    theirs, seconds = np.mean(runs, 0)
    print(f"net {ours:.4f} in {our_seconds / seconds:.2f} of TabM's time to {theirs:.4f}")


def seqone() -> None:
    X, y = datasets.load_breast_cancer(return_X_y=True)
    test, accuracies = np.arange(len(y)) % 5 == 4, []
    for seed in range(5):
        torch.manual_seed(seed)
        train(net := SeqOne(30), X[~test], y[~test], epochs=20, seed=seed)
        accuracies.append(np.mean(predict_proba(net, X[test]).argmax(1) == y[test]))
    print("SeqOne on raw breast-cancer, 20 epochs, five seeds:", np.round(accuracies, 3))
    for name in "seqone", "net":
        case, model, seconds = fitted("ibm-aml", name)
        score = metrics.balanced_accuracy_score(case.test[case.target], model.predict(case.test))
        many = pl.concat([case.test] * 80)
        rate = len(many) / fastest(partial(model.predict_proba, many))
        print(
            f"{name}, ibm-aml: balanced accuracy {score:.4f}, {seconds:.1f} s, {rate:,.0f} rows/s"
        )


def rare() -> None:
    """A million generated payments, 0.1% of them positive."""
    case = Problem("payments", *data.split(payments(1_250_000, 0)), TARGET, "classification")
    start, model = time.perf_counter(), la.fit(case.train, TARGET, "net")
    seconds, truth = time.perf_counter() - start, case.test[TARGET].to_numpy()
    print(f"{truth.sum()} positive test rows; the net's fit takes {seconds:.0f} s")
    unused = model.schema.of_kind("identifier")
    plain = case._replace(train=case.train.drop(unused), test=case.test.drop(unused))
    gentle = lightgbm_answers(plain, reg_lambda=10, learning_rate=0.05)
    for name, found in ("net", model.predict_proba(case.test)), ("LightGBM", gentle):
        precision = metrics.average_precision_score(truth, found[:, 1])
        print(f"{name}: average precision {precision:.3f}, expects {found[:, 1].sum():.0f}")


def bare_loop(model: nn.Module, X: torch.Tensor, y: torch.Tensor, epochs: int, size: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)
    for _ in range(epochs):
        for start in range(0, len(X), size):
            optimizer.zero_grad()
            F.cross_entropy(model(X[start : start + size]), y[start : start + size]).backward()
            optimizer.step()


def speed() -> None:
    for rows, width, hidden, size, epochs in (1000, 10, 64, 50, 20), (25_600, 100, 256, 256, 2):
        X, y = torch.randn(rows, width), torch.randint(2, (rows,))
        layers = nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
        model = nn.Sequential(*layers, nn.Linear(hidden, 2))
        loops = (
            partial(train, model, X, y, epochs=epochs, batch_size=size),
            partial(bare_loop, model, X, y, epochs, size),
        )
        ours, bare = np.min([[fastest(loop, 1) for loop in loops] for _ in range(5)], 0)
        print(f"train on {rows:,} × {width}: {ours:.3f} s, {ours / bare:.2f} of a bare loop")


def topsim() -> None:
    torch.manual_seed(0)
    queries, rows = torch.randn(2000, 384), torch.randn(100_000, 384)

    def plain() -> torch.Tensor:
        unit = F.normalize(rows).T
        return torch.cat(
            [(part @ unit).topk(10).values for part in F.normalize(queries).split(250)]
        )

    module = partial(TopSim(10), queries, rows)
    torch.testing.assert_close(module()[0], plain())
    ours, theirs = fastest(module), fastest(plain, 2)
    print(f"TopSim, 2,000 × 100k × 384: {ours:.2f} s, torch {theirs:.2f} s, {theirs / ours:.1f}×")


PARTS = {
    "main": partial(scores, MAIN),
    "tabm": beside_tabm,
    "other": partial(scores, tuple(OTHER)),
    "seqone": seqone,
    "rare": rare,
    "speed": speed,
    "topsim": topsim,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fitted("iris")  # imports and compiled kernels are not timed
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
