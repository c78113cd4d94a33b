"""A small vocabulary of vector operations, in which the innermost loops are written.

Code that uses it reads like arithmetic, but running it *writes* LLVM instructions: `a + b` emits
an addition and `for i in loop(n)` emits a loop, while an ordinary `for` unrolls and an ordinary
`if` specialises. Floating-point operations are strict: nothing is fused or reordered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from llvmlite import ir

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()

_BUILDER: ContextVar[ir.IRBuilder] = ContextVar("builder")
_builder = _BUILDER.get


@contextmanager
def building(builder: ir.IRBuilder) -> Iterator[None]:
    """Inside the block, operations write their instructions with this builder."""
    token = _BUILDER.set(builder)
    try:
        yield
    finally:
        _BUILDER.reset(token)


def _bits(element: ir.Type) -> int:
    return element.width if isinstance(element, ir.IntType) else 32 if element == F32 else 64


def _shaped(element: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(element, lanes) if lanes > 1 else element


def _operator(on_integers: str, on_floats: str = "", reflected: bool = False) -> Callable:
    def apply(self: Value, other: Operand) -> Value:
        a, b = _matched(other, self) if reflected else _matched(self, other)
        return Value(getattr(_builder(), on_floats if a.is_float else on_integers)(a.ir, b.ir))

    return apply


def _comparison(symbol: str) -> Callable:
    def compare(self: Value, other: Operand) -> Value:
        a, b = _matched(self, other)
        emit = _builder().fcmp_ordered if a.is_float else _builder().icmp_signed
        return Value(emit(symbol, a.ir, b.ir))

    return compare


class Value:
    """A number or a vector of numbers. Integers are signed, but `>>` shifts zeros in."""

    def __init__(self, value: ir.Value) -> None:
        self.ir = value
        is_vector = isinstance(value.type, ir.VectorType)
        self.lanes: int = value.type.count if is_vector else 1
        self.element: ir.Type = value.type.element if is_vector else value.type
        self.is_float = not isinstance(self.element, ir.IntType)

    @property
    def whole(self) -> ir.Type:
        """The integer type that is as wide as a lane."""
        return ir.IntType(_bits(self.element))

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", reflected=True)
    __floordiv__ = _operator("udiv")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    shift_signed = _operator("ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals = _comparison("==")

    def __neg__(self) -> Value:
        return Value(_builder().fneg(self.ir)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return intrinsic("fabs", self) if self.is_float else maximum(self, -self)

    def __bool__(self) -> bool:
        raise TypeError("this is known only at run time: use `when` or `select`")

    def __getitem__(self, lanes: int | slice) -> Value:
        if isinstance(lanes, int):
            return Value(_builder().extract_element(self.ir, I32(lanes)))
        return self.shuffle(range(self.lanes)[lanes])

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """The given lanes of this vector followed by `other`."""
        if len(lanes) == 1:
            return self[lanes[0]]
        mask = ir.VectorType(I32, len(lanes))(list(lanes))
        return Value(
            _builder().shuffle_vector(self.ir, (self if other is None else other).ir, mask)
        )

    def splat(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        first = _builder().insert_element(_shaped(self.element, lanes)(None), self.ir, I32(0))
        return Value(first).shuffle([0] * lanes)

    def to(self, element: ir.Type, unsigned: bool = False) -> Value:
        """The same numbers in another type."""
        if element == self.element:
            return self
        grows = _bits(element) > _bits(self.element)
        if isinstance(element, ir.IntType):
            widen = "zext" if unsigned else "sext"
            name = "fptosi" if self.is_float else widen if grows else "trunc"
        elif self.is_float:
            name = "fpext" if grows else "fptrunc"
        else:
            name = "uitofp" if unsigned else "sitofp"
        return Value(getattr(_builder(), name)(self.ir, _shaped(element, self.lanes)))

    def view(self, element: ir.Type) -> Value:
        """The same bits in another type."""
        lanes = self.lanes * _bits(self.element) // _bits(element)
        return Value(_builder().bitcast(self.ir, _shaped(element, lanes)))

    def bitmask(self) -> Value:
        """One bit for each lane of a comparison."""
        if self.lanes > 64:
            raise ValueError(f"{self.lanes} lanes do not fit in a mask")
        return self.view(ir.IntType(self.lanes)).to(I64, unsigned=True)

    def any(self) -> Value:
        return ~self.view(ir.IntType(self.lanes)).equals(0)

    def fold(self, combine: Callable[[Value, Value], Value], lanes: int = 1) -> Value:
        """Combine halves until `lanes` are left."""
        if self.lanes == lanes:
            return self
        half = self.lanes // 2
        return combine(self[:half], self[half:]).fold(combine, lanes)

    def sum(self, lanes: int = 1) -> Value:
        return self.fold(Value.__add__, lanes)


Operand = Value | float


def constant(number: float | Sequence[float], element: ir.Type = I64, lanes: int = 1) -> Value:
    if isinstance(number, Sequence):
        return Value(ir.VectorType(element, len(number))(list(number)))
    return constant([number] * lanes, element) if lanes > 1 else Value(element(+number))


def _value(operand: Operand, element: ir.Type = I64) -> Value:
    return operand if isinstance(operand, Value) else constant(operand, element)


def _matched(*operands: Operand) -> list[Value]:
    """Give plain numbers a type, and spread single numbers over the lanes."""
    widest = max((x for x in operands if isinstance(x, Value)), key=lambda value: value.lanes)
    return [
        x.splat(widest.lanes) if isinstance(x, Value) else constant(x, widest.element, widest.lanes)
        for x in operands
    ]


def call(name: str, returns: ir.Type, *arguments: Value) -> Value:
    """Call one of LLVM's intrinsics by its full name."""
    module, values = _builder().module, [argument.ir for argument in arguments]
    signature = ir.FunctionType(returns, [value.type for value in values])
    return Value(_builder().call(module.declare_intrinsic(name, fnty=signature), values))


def call_address(address: Value, *arguments: Value | Pointer) -> Value:
    values = [argument.ir for argument in arguments]
    signature = ir.FunctionType(I64, [value.type for value in values])
    return Value(_builder().call(_builder().inttoptr(address.ir, signature.as_pointer()), values))


def _suffix(value: Value) -> str:
    return (f"v{value.lanes}" if value.lanes > 1 else "") + value.element.intrinsic_name


def intrinsic(name: str, *operands: Operand) -> Value:
    """An intrinsic whose operands and result share one type, such as `sqrt` or `umax`."""
    values = _matched(*operands)
    return call(f"llvm.{name}.{_suffix(values[0])}", values[0].ir.type, *values)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c with one rounding, on every processor."""
    return intrinsic("fma", a, b, c)


def multiply_add(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c, fused only where that is fast."""
    return intrinsic("fmuladd", a, b, c)


def select(condition: Value, yes: Operand, no: Operand) -> Value:
    a, b = (x.splat(max(x.lanes, condition.lanes)) for x in _matched(yes, no))
    return Value(_builder().select(condition.ir, a.ir, b.ir))


def maximum(a: Value, b: Operand) -> Value:
    """The greater, or `b` if either is NaN."""
    return select(a > b, a, b)


def minimum(a: Value, b: Operand) -> Value:
    """The smaller, or `b` if either is NaN."""
    return select(a < b, a, b)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def nearest_whole(x: Value) -> Value:
    """For float32 under 2²². Adding this much leaves no bits for a fraction."""
    return (x + 1.5 * 2.0**23) - 1.5 * 2.0**23


def opaque(x: Value) -> Value:
    """The same integer, hidden from the optimiser so that it derives nothing from it."""
    same = ir.FunctionType(x.ir.type, [x.ir.type])
    return Value(_builder().asm(same, "", "=r,0", [x.ir], side_effect=True))


def join(a: Value, b: Value) -> Value:
    return a.shuffle(range(2 * a.lanes), b)


def first_lanes(count: Value, lanes: int) -> Value:
    """A mask of the first `count` lanes."""
    return constant(range(lanes), I32) < count.to(I32)


class Pointer:
    """An address with an element type. Offsets count elements, and nothing need be aligned."""

    def __init__(self, address: ir.Value, element: ir.Type) -> None:
        self.ir, self.element = address, element

    def __add__(self, offset: Operand) -> Pointer:
        moved = _builder().gep(self.ir, [_value(offset).to(I64).ir], source_etype=self.element)
        return Pointer(moved, self.element)

    def __getitem__(self, offset: Operand) -> Value:
        return (self + offset).load()

    def __setitem__(self, offset: Operand, value: Operand) -> None:
        (self + offset).store(_value(value, self.element))

    def view(self, element: ir.Type) -> Pointer:
        return Pointer(self.ir, element)

    def follow(self, offset: Operand, element: ir.Type) -> Pointer:
        """The address that is stored at `offset`."""
        return Pointer(_builder().inttoptr(self[offset].ir, ir.PointerType()), element)

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        """Lanes outside the mask are zero, and their memory is not touched."""
        if mask is None:
            return Value(_builder().load(self.ir, align=1, typ=_shaped(self.element, lanes)))
        zeros = constant(0, self.element, lanes)
        name = f"llvm.masked.load.{_suffix(zeros)}.p0"
        return call(name, zeros.ir.type, Value(self.ir), constant(1, I32), mask, zeros)

    def store(self, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            _builder().store(value.ir, self.ir, align=1)
        else:
            name = f"llvm.masked.store.{_suffix(value)}.p0"
            call(name, ir.VoidType(), value, Value(self.ir), constant(1, I32), mask)

    def gather(self, offsets: Value) -> Value:
        found = _shaped(self.element, offsets.lanes)(None)
        for lane in range(offsets.lanes):
            found = _builder().insert_element(found, self[offsets[lane]].ir, I32(lane))
        return Value(found)

    def prefetch(self) -> None:
        read, keep, data = (constant(flag, I32) for flag in (0, 3, 1))
        call("llvm.prefetch.p0", ir.VoidType(), Value(self.ir), read, keep, data)


def scratch(element: ir.Type, count: int) -> Pointer:
    """Room on the stack."""
    with _builder().goto_entry_block():
        slot = _builder().alloca(element, count)
    slot.type = ir.PointerType()
    return Pointer(slot, element)


class Variable:
    """A value that loops and branches may change."""

    def __init__(self, initial: Value) -> None:
        with _builder().goto_entry_block():
            self._slot = _builder().alloca(initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(_builder().load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        _builder().store(value.ir, self._slot)


def count_of(condition: Value) -> Value:
    """1 or 0."""
    return condition.to(I64, unsigned=True)


def when(condition: Value, likely: bool | None = None) -> AbstractContextManager:
    return _builder().if_then(condition.ir, likely)


def either(condition: Value) -> AbstractContextManager:
    """`with either(c) as (yes, no):`, and then `with yes:` and `with no:`."""
    return _builder().if_else(condition.ir)


def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """`for _ in repeat(...)` emits its body once, inside a loop that runs while that holds."""
    builder = _builder()
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().ir, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(end)


def loop(start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
    counter = Variable(_value(start))
    for _ in repeat(lambda: counter.value < stop):
        yield counter.value
        counter.value += step


def lowest_bit(mask: Value) -> Value:
    """The place of the first one in a mask that has any."""
    return call("llvm.cttz.i64", I64, mask, constant(1, I1))


def set_bits(mask: Value) -> Iterator[Value]:
    """A loop over the places of a mask's ones."""
    left = Variable(mask)
    for _ in repeat(lambda: ~left.value.equals(0)):
        yield lowest_bit(left.value)
        left.value &= left.value - 1


def strips(width: Value, lanes: int) -> Iterator[tuple[Value, Value | None]]:
    """Cover `width` columns: (column, None) in a loop, then (column, mask) for the remainder."""
    whole = width & -lanes
    for column in loop(0, whole, lanes):
        yield column, None
    with when(whole < width):
        yield whole, first_lanes(width - whole, lanes)


def give(result: Operand) -> None:
    """Return from the routine."""
    _builder().ret(_value(result, _builder().function.ftype.return_type).ir)
