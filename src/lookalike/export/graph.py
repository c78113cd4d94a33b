"""ONNX graphs, written as array expressions, in any opset from 11.

Each operation on a `Value` adds a node. Python numbers take the other operand's dtype, and NumPy
arrays become constants.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, compose, helper, numpy_helper

BOOL, INT, SINGLE, DOUBLE, TEXT = map(np.dtype, ("bool", "i8", "f4", "f8", "O"))
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2

Shape = Sequence[int | str | None]

# The opset from which an operator takes its axes as an input, and no longer as an attribute.
_AXES_AS_INPUT = {"Unsqueeze": 13, "ReduceSum": 13, "ReduceMax": 18, "ReduceMin": 18}


@dataclass(frozen=True, eq=False)
class Value:
    graph: "Graph"
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # so that `array * value` comes here too

    def apply(self, operator: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """The operator's result for this value and further inputs."""
        inputs = [self, *(self.graph.constant(other, self.dtype) for other in others)]
        return self.graph.node(operator, inputs, [dtype or self.dtype], **attributes)[0]

    def _reflected(self, operator: str, other: Any) -> "Value":
        return self.graph.constant(other, self.dtype).apply(operator, self)

    __add__ = __radd__ = partialmethod(apply, "Add")
    __mul__ = __rmul__ = partialmethod(apply, "Mul")
    __sub__, __rsub__ = partialmethod(apply, "Sub"), partialmethod(_reflected, "Sub")
    __truediv__, __rtruediv__ = partialmethod(apply, "Div"), partialmethod(_reflected, "Div")
    __mod__, __pow__ = partialmethod(apply, "Mod"), partialmethod(apply, "Pow")
    __matmul__, __abs__ = partialmethod(apply, "MatMul"), partialmethod(apply, "Abs")
    __and__, __or__ = partialmethod(apply, "And"), partialmethod(apply, "Or")
    __invert__ = partialmethod(apply, "Not")
    __lt__ = partialmethod(apply, "Less", dtype=BOOL)
    __gt__ = partialmethod(apply, "Greater", dtype=BOOL)
    equals = partialmethod(apply, "Equal", dtype=BOOL)
    sqrt, sin = partialmethod(apply, "Sqrt"), partialmethod(apply, "Sin")
    exp, log = partialmethod(apply, "Exp"), partialmethod(apply, "Log")

    def __le__(self, other: Any) -> "Value":
        return (self < other) | self.equals(other)

    def __ge__(self, other: Any) -> "Value":
        return (self > other) | self.equals(other)

    def __bool__(self) -> bool:
        raise TypeError("a graph's value is not known until the graph runs")

    def at_least(self, floor: Any) -> "Value":
        return self._bounded("Max", self.__lt__, floor)

    def at_most(self, ceiling: Any) -> "Value":
        return self._bounded("Min", self.__gt__, ceiling)

    def _bounded(self, operator: str, is_past: Callable[[Any], "Value"], bound: Any) -> "Value":
        if self.dtype == INT:  # which Max and Min take only from opset 12
            return where(is_past(bound), bound, self)
        return self.apply(operator, bound)

    def cast(self, dtype: np.dtype) -> "Value":
        to = helper.np_dtype_to_tensor_dtype(dtype)
        return self if dtype == self.dtype else self.apply("Cast", dtype=dtype, to=to)

    def reshape(self, *shape: int) -> "Value":
        """0 keeps the length of the same axis, and -1 takes what is left."""
        return self.apply("Reshape", np.array(shape, INT))

    def with_axis(self, axis: int) -> "Value":
        return self._over("Unsqueeze", axis)

    def sum(self, axis: int = -1, keep: bool = False) -> "Value":
        return self._over("ReduceSum", axis, keepdims=keep)

    def max(self, axis: int = -1, keep: bool = False) -> "Value":
        return self._over("ReduceMax", axis, keepdims=keep)

    def min(self, axis: int = -1, keep: bool = False) -> "Value":
        return self._over("ReduceMin", axis, keepdims=keep)

    def _over(self, operator: str, axis: int, **attributes: Any) -> "Value":
        if self.graph.opset < _AXES_AS_INPUT[operator]:
            return self.apply(operator, axes=[axis], **attributes)
        return self.apply(operator, np.array([axis], INT), **attributes)

    def argmax(self) -> "Value":
        """In each row of a matrix, the first place of its largest value."""
        return self.apply("ArgMax", dtype=INT, axis=1, keepdims=0)

    def smallest(self, k: "Value | int") -> list["Value"]:
        """The k smallest along the last axis, and their places. ONNX orders ties by place."""
        inputs = [self, self._listed(k)]
        return self.graph.node("TopK", inputs, [self.dtype, INT], largest=0)

    def any(self) -> "Value":
        """onnxruntime 1.22 to 1.30 leaves an empty array unreduced if the axis is negative."""
        return self.cast(SINGLE).reshape(-1).sum(0) > 0

    def is_finite(self) -> "Value":
        return abs(self) < np.inf

    def true_places(self) -> "Value":
        return self.reshape(-1).apply("NonZero", dtype=INT).reshape(-1)

    @property
    def shape(self) -> "Value":
        return self.apply("Shape", dtype=INT)

    @property
    def length(self) -> "Value":
        return self.shape.take(0)

    def take(self, places: "Value | int", axis: int = 0) -> "Value":
        return self.apply("Gather", self.graph.constant(places, INT), axis=axis)

    def pick(self, places: "Value") -> "Value":
        """From each row of a matrix, the values at that row's own places."""
        return self.apply("GatherElements", places, axis=1)

    def slice(self, start: "Value | int", stop: "Value | int", axis: int = 0) -> "Value":
        return self.apply("Slice", *map(self._listed, (start, stop, axis)))

    def _listed(self, number: "Value | int") -> "Value":
        if isinstance(number, Value):
            return number.reshape(1)
        return self.graph.constant(np.array([number], INT))

    def transposed(self, *axes: int) -> "Value":
        return self.apply("Transpose", perm=axes)

    def described(self, shape: Shape | None = None) -> ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element, shape)


def where(condition: Value, yes: Any, no: Any) -> Value:
    dtype = next((side.dtype for side in (yes, no) if isinstance(side, Value)), DOUBLE)
    graph = condition.graph
    return condition.apply("Where", *(graph.constant(x, dtype) for x in (yes, no)), dtype=dtype)


def joined(values: Sequence[Value], axis: int) -> Value:
    return values[0].apply("Concat", *values[1:], axis=axis) if values[1:] else values[0]


def dtype_of(port: ValueInfoProto) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)


def shape_of(port: ValueInfoProto) -> Shape:
    return [size.dim_param or size.dim_value or None for size in port.type.tensor_type.shape.dim]


def counting(stop: Value) -> Value:
    return stop.graph.constant(0, INT).apply("Range", stop, 1)


def softmax(logits: Value) -> Value:
    """Of each row of a matrix."""
    return logits.apply("Softmax", axis=1)


class Graph:
    """Nodes in the making. Constants stay NumPy arrays until the graph is written."""

    def __init__(self, opset: int, reserved: Sequence[str] = ()) -> None:
        """`reserved` are the names that inputs will have, which no other value may take."""
        self.opset = opset
        self.nodes: list[NodeProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.domains = {"": opset}
        self._reserved = set(reserved)
        self._fresh = (name for n in count() if (name := f"_{n}") not in self._reserved)
        self._small: dict[tuple, Value] = {}

    def require(self, opset: int, feature: str) -> None:
        if self.opset < opset:
            raise ValueError(f"{feature} needs opset {opset} or later, not {self.opset}")

    def value(self, dtype: Any) -> Value:
        return Value(self, next(self._fresh), np.dtype(dtype))

    def input(self, name: str, dtype: np.dtype, shape: Shape) -> Value:
        value = Value(self, name, dtype)
        self.inputs.append(value.described(shape))
        return value

    def output(self, name: str, value: Value, shape: Shape) -> None:
        """An output that would have an input's name gets an underscore after it."""
        while name in self._reserved:
            name += "_"
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs.append(Value(self, name, value.dtype).described(shape))

    def constant(self, given: Any, dtype: Any = None) -> Value:
        """An array keeps its dtype, and Python numbers take `dtype`."""
        if isinstance(given, Value):
            return given
        array = given if isinstance(given, np.ndarray) else np.array(given, dtype)
        key = (array.dtype, array.shape, array.tobytes() if array.size < 5 else id(array))
        if key not in self._small:
            self._small[key] = value = self.value(array.dtype)
            self.constants[value.name] = array
        return self._small[key]

    def node(
        self, operator: str, inputs: Sequence[Value | None], dtypes: Sequence, **attributes: Any
    ) -> list[Value]:
        results = [self.value(dtype) for dtype in dtypes]
        if attributes.get("domain"):
            self.domains[ML_DOMAIN] = ML_OPSET
        names = ([v.name if v is not None else "" for v in side] for side in (inputs, results))
        self.nodes.append(helper.make_node(operator, *names, **attributes))
        return results

    def inline(self, model: ModelProto, inputs: Sequence[Value]) -> list[Value]:
        """The outputs of another graph, whose nodes become part of this one."""
        other = compose.add_prefix_graph(model.graph, f"{next(self._fresh)}/")
        self.constants |= {array.name: numpy_helper.to_array(array) for array in other.initializer}
        for given, port in zip(inputs, other.input, strict=True):
            self.nodes.append(helper.make_node("Identity", [given.name], [port.name]))
        self.nodes += other.node
        return [Value(self, port.name, dtype_of(port)) for port in other.output]

    def refusing(self, faults: Mapping[str, Value], value: Value) -> Value:
        """The whole number `value`, unless one of the `faults` holds: then the run fails.

        ONNX has no assertion, but an index out of range is an error, which names its node.
        """
        for message, found in faults.items():
            name = f"{message} (check{next(self._fresh)})"
            value += self.constant(np.zeros(1, INT)).apply("Gather", found.cast(INT), name=name)
        return value

    def branch(self, condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        """The value of one of two functions. The other's nodes do not run."""
        then, (result,) = self._subgraph(lambda: [yes()])
        otherwise, _ = self._subgraph(lambda: [no()])
        branches = {"then_branch": then, "else_branch": otherwise}
        return condition.apply("If", dtype=result.dtype, **branches)

    def fold(
        self, trips: Value, state: Sequence[Value], step: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """The state after `state = step(trip, *state)` has run for each trip."""
        return self._loop(trips, state, step, [None] * len(state))

    def batched(
        self,
        function: Callable[..., Sequence[Value]],
        inputs: Sequence[Value],
        most: Value | int,
        tails: Sequence[Shape],
        total: Value | None = None,
    ) -> list[Value]:
        """`function(*inputs)`, for at most `most` of their `total` rows at a time.

        `tails` are the results' shapes after the first axis. A loop can only stack equal shapes,
        so the rows are spread evenly over the trips, and the last row fills the few places left.
        """
        total = inputs[0].length if total is None else total
        trips = (total + (most - 1)) / most
        size = (total + trips - 1) / trips.at_least(1)
        steps = counting(size)

        def step(trip: Value) -> Sequence[Value]:
            places = (steps + trip * size).at_most(total - 1)
            return function(*(given.take(places) for given in inputs))

        stacks = self._loop(trips, [], step, [[None, *tail] for tail in tails])
        return [
            stack.reshape(-1, *tail).slice(0, total)  # type: ignore[arg-type]
            for stack, tail in zip(stacks, tails, strict=True)
        ]

    def _loop(
        self,
        trips: Value,
        state: Sequence[Value],
        step: Callable[..., Sequence[Value]],
        shapes: Sequence[Shape | None],
    ) -> list[Value]:
        trip, going, *carried = (self.value(d) for d in (INT, BOOL, *(v.dtype for v in state)))
        body, (_, *results) = self._subgraph(lambda: [going, *step(trip, *carried)], [[], *shapes])
        body.input.extend([trip.described([]), going.described([]), *map(Value.described, carried)])
        inputs = [trips, self.constant(True, BOOL), *state]
        return self.node("Loop", inputs, [result.dtype for result in results], body=body)

    def _subgraph(
        self, build: Callable[[], Sequence[Value]], shapes: Sequence[Shape | None] = (None,)
    ) -> tuple[GraphProto, list[Value]]:
        outer, self.nodes = self.nodes, []
        # A subgraph's outputs must be made in it, and be distinct.
        results = [result.apply("Identity") for result in build()]
        outputs = [result.described(shape) for result, shape in zip(results, shapes, strict=True)]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, next(self._fresh), [], outputs), results
