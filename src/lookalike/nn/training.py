"""The trainer: any module, on rows that are held in memory or mapped from a file."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lookalike import storage
from lookalike.nn.checkpoints import Checkpoint, fingerprint
from lookalike.nn.history import History
from lookalike.nn.inputs import as_rows, check_count, device_of, first_non_finite, input_dtype
from lookalike.nn.objectives import Objective, Regression, choose_objective
from lookalike.nn.optimizer import Optimizer, schedule
from lookalike.nn.prediction import FIRST_BATCH, Runner, evaluating
from lookalike.nn.weights import assign, cloned, tensors_of
from lookalike.progress import Progress, track


class Examples(NamedTuple):
    rows: Tensor
    targets: Tensor


@dataclass(frozen=True)
class Recipe:
    """The settings that a resumed run must share with the one that it continues."""

    batch_size: int
    learning_rate: float
    weight_decay: float
    balanced: bool
    seed: int


@dataclass(frozen=True)
class Limits:
    """When to stop. A resumed run may be given other limits."""

    epochs: int
    patience: float
    seconds: float

    def reached(self, history: History) -> str:
        if history and history.seconds[-1] >= self.seconds:
            return "time budget"
        if len(history) >= self.epochs:
            return "epochs"
        if history.validation and len(history) - history.best_epoch >= self.patience:
            return "patience"
        return ""


def train(
    model: nn.Module,
    X: Any,
    y: Any,
    X_valid: Any = None,
    y_valid: Any = None,
    *,
    epochs: int = 20,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    time_budget: float | None = None,
    patience: int | None = 10,
    balanced: bool = False,
    task: str = "auto",
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: Progress = True,
    log: storage.StrPath | None = None,
    log_every: int = 1,
    checkpoint: storage.StrPath | None = None,
    resume: bool = True,
) -> History:
    """Train a module in place, and leave it in evaluation mode with its best weights.

    Args:
        model: Any module from rows to logits or, for a regression, to values.
        X, y: Arrays, tensors or frames. Labels may be numbers or text, (n,) or (n, 1).
        X_valid, y_valid: Rows whose loss picks the best epoch. Without them the training loss does.
        batch_size: The most rows in a step; by default 16 to 256, by the number of rows.
        learning_rate, weight_decay: AdamW's; by default those that suit the module.
        time_budget: Seconds. The learning rate falls to meet this deadline if it comes first.
        patience: Stop after this many epochs with no better validation loss; None for never.
        balanced: Draw each class equally often. The probabilities stay those of the real mix.
        task: "classification" or "regression", where the labels leave it open.
        seed: Fixes the order of the rows and dropout. The first weights are the module's own.
        device: Where to train: CUDA if there is one. The module goes back to where it was.
        log, log_every: A file that gets a line every so many epochs, and at the last.
        checkpoint: A file for the run's state. If it exists and `resume` is true, the run goes on
            from it, to the result that an unbroken run gives.
    """
    rows = _checked_rows(X, y, "X", "y")
    if (X_valid is None) != (y_valid is None):
        raise ValueError("give both X_valid and y_valid, or neither")
    names = [list(table.columns) for table in (X, X_valid) if hasattr(table, "columns")]
    if names and names[0] != names[-1]:
        raise ValueError("X and X_valid must have the same columns, in the same order")
    check_count("log_every", log_every)
    limits = _limits(epochs, patience, time_budget)
    recipe = _recipe(model, len(rows), batch_size, learning_rate, weight_decay, balanced, seed)

    with _placed(model, device), ExitStack() as stack:
        _reseed(model, recipe.seed, 0)
        runner = Runner(model)
        with evaluating(model):
            outputs = _as_matrix(runner.run(rows[:FIRST_BATCH])).shape[1]
        objective = choose_objective(y, outputs, task, balanced)
        validation = None
        if X_valid is not None:
            held_out = _checked_rows(X_valid, y_valid, "X_valid", "y_valid", like=rows)
            validation = Examples(held_out, objective.encode(y_valid, "y_valid"))
        run = Run(runner, objective, Examples(rows, objective.targets), validation, recipe, limits)

        saved = None if checkpoint is None else Checkpoint(checkpoint, run.identity())
        if saved and resume and saved.path.exists():
            run.history, run.best = saved.resume(tensors_of(model), run.optimizer.state())
        stack.callback(run.keep_best)
        if saved:
            stack.callback(saved.flush)
        lines = None if log is None else stack.enter_context(Path(log).open("a", encoding="utf-8"))
        advance = stack.enter_context(track(progress, "Training", epochs * run.steps))
        for history in run.epochs(advance):
            if saved:
                saved.update(history, tensors_of(model), run.optimizer.state(), run.best)
            if lines and (len(history) % log_every == 0 or limits.reached(history)):
                print(history.log_line(), file=lines, flush=True)
    return run.history


class Run:
    """A run's state. Each epoch is seeded by its number, so the state holds no generator's."""

    def __init__(
        self,
        runner: Runner,
        objective: Objective,
        training: Examples,
        validation: Examples | None,
        recipe: Recipe,
        limits: Limits,
    ) -> None:
        self.model, self.runner, self.objective = runner.model, runner, objective
        self.training, self.validation = training, validation
        self.recipe, self.limits = recipe, limits
        if hasattr(self.model, "fit_scales"):
            self.model.fit_scales(*training)
        self.optimizer = Optimizer(self.model, recipe.weight_decay)
        classes = None if objective.classes is None else objective.classes.tolist()
        self.history = History(objective.name, classes)
        self.best = cloned(tensors_of(self.model))
        # Batches are of nearly equal size, and none is left with one row: batch norm needs two.
        count, size = len(training.rows), recipe.batch_size
        self.steps = max(1, min(-(-count // size), count // min(size, 2)))

    def identity(self) -> dict[str, Any]:
        data = fingerprint(*self.training, *(self.validation or ()))
        return {"data": data, "task": self.objective.name, **asdict(self.recipe)}

    def epochs(self, advance: Callable[[int], None]) -> Iterator[History]:
        history = self.history
        start = time.monotonic() - (history.seconds[-1] if history else 0)
        if history:
            advance(len(history) * self.steps)
        while not self.limits.reached(history):
            _reseed(self.model, self.recipe.seed, len(history) + 1)
            training = self._learn(start, advance)
            with self.optimizer.averaged():
                validation = self._validate()
                if history.add(training, validation, time.monotonic() - start):
                    self.best = cloned(tensors_of(self.model))
            yield history
        history.stopped = self.limits.reached(history)

    def keep_best(self) -> None:
        assign(tensors_of(self.model), self.best)
        self.model.eval()

    def _learn(self, start: float, advance: Callable[[int], None]) -> float:
        """One epoch, or as much of it as the time allows. Gives its mean loss."""
        rows, targets = self.training
        device, dtype = self.runner.device, input_dtype(self.model, rows)
        forward = getattr(self.model, "forward_members", None)
        forward = forward or (lambda batch: _as_matrix(self.model(batch), len(batch)))
        batches = self.objective.epoch().tensor_split(self.steps)
        self.model.train()
        losses, by_time = [], 0.0
        for step, batch in enumerate(batches, len(self.history) * self.steps + 1):
            outputs = forward(rows.index_select(0, batch.to(rows.device)).to(device, dtype))
            wanted = targets.index_select(0, batch).to(device)
            loss = self.objective.training_loss(self._scores(outputs), wanted)
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                raise self._failure(f"the training loss turned {losses[-1]}", rows, "X")
            share = schedule(step / (self.limits.epochs * self.steps + 1), by_time)
            unit = self.objective.unit
            scaled = loss if unit == 1 else loss / unit
            self.optimizer.step(scaled, self.recipe.learning_rate * share, step)
            advance(1)
            if (by_time := (time.monotonic() - start) / self.limits.seconds) >= 1:
                break
        if not self.optimizer.is_finite():  # a loss does not vouch for the weights after its step
            raise self._failure("the weights turned NaN", rows, "X")
        return sum(losses) / len(losses)

    def _validate(self) -> float | None:
        if self.validation is None:
            return None
        rows, targets = self.validation
        with evaluating(self.model):
            outputs = _as_matrix(self.runner.run(rows)).cpu()
        loss = self.objective.loss(self._scores(outputs), targets).item()
        if not math.isfinite(loss):
            raise self._failure(f"the validation loss turned {loss}", rows, "X_valid")
        return loss

    def _scores(self, outputs: Tensor) -> Tensor:
        return outputs if isinstance(self.objective, Regression) else self.runner.logits(outputs)

    def _failure(self, event: str, rows: Tensor, name: str) -> ValueError:
        cause = first_non_finite(rows, name) or (
            f"{name} is finite, so the run diverged: lower learning_rate "
            f"({self.recipe.learning_rate:g}), or scale the columns"
        )
        best = self.history.best_epoch
        kept = f"the best weights, of epoch {best}" if best else "its first weights"
        return ValueError(
            f"{event} in epoch {len(self.history) + 1}: {cause}. The module keeps {kept}."
        )


def _as_matrix(outputs: Tensor, rows: int | None = None) -> Tensor:
    return outputs if outputs.ndim == 2 else outputs.reshape(rows or len(outputs), -1)


def _checked_rows(X: Any, y: Any, name: str, y_name: str, like: Tensor | None = None) -> Tensor:
    rows = as_rows(X, name)
    if not len(rows) or len(rows) != len(y):
        raise ValueError(f"{name} has {len(rows)} rows, and {y_name} has {len(y)}")
    if like is not None and rows.shape[1:] != like.shape[1:]:
        raise ValueError(f"{name} is {tuple(rows.shape)}, and X is {tuple(like.shape)}")
    return rows


def _limits(epochs: int, patience: int | None, time_budget: float | None) -> Limits:
    check_count("epochs", epochs)
    if patience is not None:
        check_count("patience", patience)
    if time_budget is not None and not time_budget > 0:
        raise ValueError(f"time_budget must be above 0 seconds, not {time_budget}")
    return Limits(epochs, patience or math.inf, time_budget or math.inf)


def _recipe(
    model: nn.Module,
    rows: int,
    batch_size: int | None,
    learning_rate: float | None,
    weight_decay: float | None,
    balanced: bool,
    seed: int,
) -> Recipe:
    batch_size = default_batch_size(rows) if batch_size is None else batch_size
    if learning_rate is None:
        learning_rate = getattr(model, "default_learning_rate", 3e-3)
    if weight_decay is None:
        weight_decay = getattr(model, "default_weight_decay", 0.01)
    check_count("batch_size", batch_size)
    check_count("seed", seed, least=0)
    if not 0 < learning_rate < math.inf:
        raise ValueError(f"learning_rate must be above 0, not {learning_rate}")
    if not 0 <= weight_decay < math.inf:
        raise ValueError(f"weight_decay must be 0 or more, not {weight_decay}")
    return Recipe(
        int(batch_size), float(learning_rate), float(weight_decay), bool(balanced), int(seed)
    )


def default_batch_size(rows: int) -> int:
    """Small enough for 16 steps an epoch, and no larger than keeps a processor busy."""
    return min(max(rows // 16, 16), 256)


@contextmanager
def _placed(model: nn.Module, device: str | torch.device | None) -> Iterator[None]:
    """Lend a module to a device, with random numbers of its own."""
    home = device_of(model)
    if device is None:
        device = "cuda" if home.type == "cpu" and torch.cuda.is_available() else home
    place = torch.device(device)
    if place.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {str(place)!r}, and torch finds no CUDA GPU")
    gpus = [place] if place.type == "cuda" else []
    try:
        model.to(place)
        with torch.random.fork_rng(gpus), torch.enable_grad():
            yield
    finally:
        model.to(home)


def _reseed(model: nn.Module, seed: int, epoch: int) -> None:
    value = hash((seed, epoch)) % 2**32  # the hash of whole numbers is the same in every process
    torch.default_generator.manual_seed(value)
    if (device := device_of(model)).type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(value)
