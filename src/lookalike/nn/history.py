"""The record of a training run."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from lookalike import extras


@dataclass
class History:
    """Each epoch's losses. Lower is better, and epochs count from 1."""

    loss: str  # its name: "log loss" or "mean squared error"
    classes: list[Any] | None = None  # the label of each column of `predict_proba`
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)  # empty without validation rows
    seconds: list[float] = field(default_factory=list)  # since the start, pauses left out
    best_epoch: int = 0
    stopped: str = ""  # why: "epochs", "patience" or "time budget"

    def __len__(self) -> int:
        return len(self.training)

    @property
    def best(self) -> float:
        """The best epoch's validation loss or, without validation rows, its training loss."""
        return (self.validation or self.training)[self.best_epoch - 1]

    def add(self, training: float, validation: float | None, seconds: float) -> bool:
        """Record an epoch, and say whether it is the best so far."""
        improved = not self or (training if validation is None else validation) < self.best
        self.training.append(training)
        self.seconds.append(seconds)
        if validation is not None:
            self.validation.append(validation)
        if improved:
            self.best_epoch = len(self)
        return improved

    def log_line(self) -> str:
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        validation = f"{self.validation[-1]:.6g}" if self.validation else "-"
        return (
            f"{now}  epoch {len(self)}  training {self.training[-1]:.6g}  "
            f"validation {validation}  best {self.best:.6g} (epoch {self.best_epoch})"
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses on Matplotlib axes, new ones unless given, and return the axes."""
        extras.require("plot", "Plotting a training history")
        from matplotlib import pyplot

        ax = ax or pyplot.subplots(layout="constrained")[1]
        for label, losses in ("training", self.training), ("validation", self.validation):
            if losses:
                ax.plot(range(1, len(losses) + 1), losses, label=label)
        ax.plot(self.best_epoch, self.best, "ko", label=f"kept: epoch {self.best_epoch}")
        ax.set(xlabel="epoch", ylabel=self.loss)
        ax.locator_params(axis="x", integer=True)
        ax.legend(frameon=False)
        return ax
