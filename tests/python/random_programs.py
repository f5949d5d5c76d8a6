"""Builds a random program twice over: on the pooled arrays with NumPy, and lazily."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

import insitu
from support import NUMPY_ERRORS, quiet_numpy

# Stand-ins for the lengths of row sets. Every other axis is shorter.
SITE_ROWS, MOVABLE_ROWS = (11, 13, 17), (19, 23, 29)
ROW_LENGTHS = SITE_ROWS + MOVABLE_ROWS
WIDEST = 8
# A bound on one op's rounding, relative to its terms, whatever order a sum takes.
ROUNDING = {np.dtype("f8"): 1e-10, np.dtype("f4"): 3e-5}


@dataclass
class Value:
    pooled: np.ndarray
    lazy: object
    # The value as if each row set had its stand-in length. It shows which calls are legal.
    model: np.ndarray
    # How far an element may be from `pooled`. 0 means the same bits.
    error: float = 0.0

    @property
    def shape(self):
        return tuple(None if n in ROW_LENGTHS else n for n in np.shape(self.model))

    @property
    def size(self):
        """The largest magnitude."""
        magnitudes = np.abs(np.asarray(self.pooled, float))
        return float(np.max(magnitudes, initial=0, where=~np.isnan(magnitudes)))


def random_frame(random, rows):
    return pd.DataFrame(
        {
            "a": random.standard_normal(rows),
            "b": np.where(random.random(rows) < 0.1, np.nan, random.uniform(-2, 2, rows)),
            "c": random.integers(-8, 9, rows) / 4,
            "k": random.integers(-1, 4, rows),
        }
    )


class RandomProgram:
    def __init__(self, random):
        self.random = random
        self.values = []
        self.filters = 0
        self.has_filtered_table = False
        self.unused_rows = {rows: list(rows[1:]) for rows in (SITE_ROWS, MOVABLE_ROWS)}

    def read(self, table, frame, rows=SITE_ROWS[0]):
        """Starts from some of the columns of a `random_frame`."""
        if self.random.random() < 0.3:
            self.has_filtered_table = True
            table, frame = table[table["a"] > -1].dropna(["b"]), frame[frame["a"] > -1]
            frame = frame.dropna(subset=["b"])
        for names in (self.pick(["a", "b", "c", "k"]), ["a", "c", "k"], ["k", "b"]):
            lazy = table[names] if isinstance(names, str) else table[names].to_array()
            pooled = frame[names].to_numpy(float)
            self.values.append(Value(pooled, lazy, np.zeros((rows, *pooled.shape[1:]))))

    def steps(self):
        steps = [self.cast, self.exact_unary, self.smooth_unary, self.compare, self.choose]
        steps += [self.filter, self.move, self.join, self.divide]
        return steps + [self.arithmetic, self.reduce, self.product, self.centre] * 2

    def grow(self, count):
        steps, target = self.steps(), len(self.values) + count
        for _ in range(100 * count):
            if len(self.values) >= target:
                return
            self.pick(steps)()
        raise AssertionError("the generator found too few legal steps")

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def operand(self, exact=False):
        """Favours recent values, so that chains grow long."""
        values = [value for value in self.values if not (exact and value.error)]
        return self.pick(values[-3:] if self.random.random() < 0.6 else values)

    def constant(self, *shape):
        array = (self.random.integers(-8, 9, shape) / 4).astype(self.pick(["f8", "f8", "f4", "i4"]))
        return Value(array, array, array)

    def other(self, x, exact=False):
        """A second operand for x: a value, a Python scalar or a NumPy vector."""
        kind = self.random.random()
        if kind < 0.6:
            return self.operand(exact)
        if kind < 0.8 or not x.shape or x.shape[-1] is None:
            scalar = self.pick([2, -1, 3, 0.5, -1.25, 0.1])
            return Value(scalar, scalar, scalar)
        return self.constant(x.shape[-1])

    def add(self, function, *inputs, error=0.0, terms=0.0, accurate=None):
        """Appends function(*inputs) if it is legal.

        The result may be off by `error`, and by the rounding of numbers as large as `terms`.
        `accurate` computes it in float64 where NumPy's float32 would be the less exact.
        """
        try:
            with quiet_numpy():
                model = np.asarray(function(*(x.model for x in inputs)))
                lengths = [n for n in model.shape if n > WIDEST]
                if len(lengths) > 1 or not set(lengths) <= set(ROW_LENGTHS):
                    return None
                pooled = np.asarray(function(*(x.pooled for x in inputs)))
                if accurate and pooled.dtype == np.float32:
                    wide = (np.asarray(x.pooled, float) for x in inputs)
                    pooled = np.asarray(function(*wide), np.float32)
        except NUMPY_ERRORS:
            return None
        if pooled.dtype == np.float16:
            return None
        value = Value(pooled, None, model)
        if value.size > 1e12:
            return None
        if pooled.dtype.kind == "f":
            value.error = error + ROUNDING[pooled.dtype] * (terms + bool(error) * value.size)
            # Beyond this, the comparison would prove little.
            if value.error > 1e-2 * max(1, value.size):
                return None
        value.lazy = function(*(x.lazy for x in inputs))
        assert isinstance(value.lazy, insitu.Array)
        self.values.append(value)
        return value

    def cast(self):
        dtype = self.pick(["f4", "f8", "i8", "i4", "i2", "u1", "?"])
        x = self.operand(exact=dtype[0] != "f")
        if dtype[0] in "f?" or x.pooled.dtype.kind != "f":
            self.add(lambda v: v.astype(dtype), x, error=x.error)
        else:
            self.add(lambda v: np.clip(np.nan_to_num(v), 0, 100).astype(dtype), x)

    def exact_unary(self):
        functions = [np.floor, np.sign, np.isnan, np.square, np.logical_not, np.ones_like]
        self.add(self.pick([*functions, lambda v: np.sqrt(abs(v))]), self.operand(exact=True))

    def smooth_unary(self):
        functions = [np.tanh, np.sin, np.arctan, lambda v: 1 / (1 + np.exp(-(v * 1.0)))]
        x = self.operand()
        if self.random.random() < 0.3:
            self.add(self.pick([np.negative, np.absolute]), x, error=x.error)
        else:
            self.add(self.pick(functions), x, error=x.error, terms=2)

    def arithmetic(self):
        x = self.operand()
        x, y = self.random.permutation([x, self.other(x)])
        function = self.pick([np.add, np.subtract, np.multiply, np.maximum, np.fmin])
        error = x.error + y.error
        if function is np.multiply:
            error = x.error * y.size + y.error * x.size + x.error * y.error
        self.add(function, x, y, error=error)

    def divide(self):
        x = self.operand()
        y = self.other(x)
        error = x.error + x.size * y.error
        self.add(lambda u, v: u / (1 + abs(v * 1.0)), x, y, error=error)

    def compare(self):
        x = self.operand(exact=True)
        functions = [
            np.less,
            np.greater_equal,
            np.equal,
            np.not_equal,
            np.logical_or,
            np.logical_xor,
        ]
        self.add(self.pick(functions), x, self.other(x, exact=True))

    def choose(self):
        condition, x = self.operand(exact=True), self.operand()
        y = self.other(x)
        self.add(lambda c, u, v: np.where(c > 0, u, v), condition, x, y, error=x.error + y.error)

    def filter(self):
        x, key = self.operand(), self.operand(exact=True)
        if key.shape != (None,) or x.model.shape[:1] != key.model.shape:
            return
        unused = self.unused_rows[SITE_ROWS if len(key.model) in SITE_ROWS else MOVABLE_ROWS]
        if not unused:
            return
        threshold = self.pick([-1, 0, 0, 1, 1000])
        pooled_mask, lazy_mask = key.pooled > threshold, key.lazy > threshold
        rows = unused.pop(0)
        self.filters += 1
        for source in (key, x):
            model = np.zeros((rows, *source.model.shape[1:]), source.model.dtype)
            lazy = source.lazy[lazy_mask]
            self.values.append(Value(source.pooled[pooled_mask], lazy, model, source.error))

    def move(self):
        x = self.operand()
        functions = [np.transpose, lambda v: v[..., None], lambda v: v[None]]
        if x.shape and x.shape[-1] is not None:
            functions += [
                lambda v: v[..., -1],
                lambda v: v[..., ::-2],
                lambda v: v[..., [0, -1, 0]],
            ]
            functions.append(np.sort)
        if len(x.shape) < 3:
            self.add(self.pick(functions), x, error=x.error)

    def join(self):
        x, y = self.operand(), self.operand()
        error = x.error + y.error
        if x.shape and x.shape[-1] is not None and y.shape and y.shape[-1] is not None:
            self.add(lambda u, v: np.concatenate([u, v], axis=-1), x, y, error=error)
        elif len(x.shape) < 3:
            self.add(lambda u, v: np.stack([u, v], axis=-1), x, y, error=error)

    def reduce(self):
        x = self.operand()
        axis = self.pick([None, *range(len(x.shape))])
        options = {"axis": axis, "keepdims": bool(self.random.random() < 0.2)}
        count = x.pooled.size if axis is None else x.pooled.shape[axis]
        spread = 4 * x.error * (x.size + x.error)
        choices = [
            ([np.sum, np.nansum], count * x.error, count * x.size),
            ([np.mean, np.nanmean], x.error, x.size),
            ([np.var, np.nanvar], spread, x.size**2),
            ([np.std, np.nanstd], 2 * x.error, x.size),
            ([np.min, np.max, np.nanmin, np.nanmax], x.error, 0),
        ]
        if not x.error:
            choices.append(([np.any, np.all, np.count_nonzero, np.argmin, np.argmax], 0, 0))
        functions, error, terms = self.pick(choices)
        function = self.pick(functions)
        self.add(lambda v: function(v, **options), x, error=error, terms=terms, accurate=True)

    def centre(self):
        """A reduction whose result goes back to the rows."""
        x = self.operand()
        if None in x.shape:
            axis = x.shape.index(None)
            self.add(
                lambda v: v - np.nanmean(v, axis=axis, keepdims=True),
                x,
                error=2 * x.error,
                terms=x.size,
                accurate=True,
            )

    def product(self):
        x = self.operand()
        if not 0 < len(x.shape) < 3:
            return
        if x.shape[0] is None and self.random.random() < 0.6:
            y, count, function = self.operand(), len(x.pooled), lambda u, v: u.T @ v
        elif x.shape[-1] is not None:
            y = self.constant(x.shape[-1], *self.pick([(), (2,)]))
            count, function = x.shape[-1], np.matmul
        else:
            return
        if len(y.shape) < 3:
            error = count * (x.error * y.size + y.error * x.size + x.error * y.error)
            self.add(function, x, y, error=error, terms=count * x.size * y.size, accurate=True)


class MovableProgram(RandomProgram):
    """Also does what only movable rows allow."""

    def __init__(self, random, session, *, persists=False):
        super().__init__(random)
        self.session = session
        self.persists = persists
        self.used = Counter()

    def scatter(self, frame):
        """Scatters each array by itself; they line up since they are equally long."""
        for names in (self.pick(["a", "b", "c", "k"]), ["a", "c", "k"], ["k", "b"]):
            pooled = frame[names].to_numpy(float)
            model = np.zeros((MOVABLE_ROWS[0], *pooled.shape[1:]))
            self.values.append(Value(pooled, self.session.scatter(pooled), model))

    def steps(self):
        return super().steps() + [self.whole_axis, self.span] * 2 + [self.persist] * self.persists

    def movable_operand(self):
        """A value and its row axis, which is None unless it has movable rows."""
        x = self.operand()
        return x, next((at for at, n in enumerate(x.model.shape) if n in MOVABLE_ROWS), None)

    def whole_axis(self):
        x, axis = self.movable_operand()
        if axis is None:
            return
        count, front = x.pooled.shape[axis], (slice(None),) * axis
        choices = [
            (lambda v: np.sort(v, axis=axis), x.error, 0),
            (lambda v: v[(*front, slice(None, None, -1))], x.error, 0),
            (lambda v: np.cumsum(v, axis=axis), count * x.error, count * x.size),
            (lambda v: v[(*front, -1)], x.error, 0),
            (lambda v: np.take(v, [2, 0], axis=axis), x.error, 0),
            (lambda v: np.take(v, [0, 2], axis=axis), x.error, 0),
        ]
        if not x.error:
            choices.append((lambda v: np.argsort(v, axis=axis, stable=True), 0, 0))
        function, error, terms = self.pick(choices)
        if self.add(function, x, error=error, terms=terms, accurate=True):
            self.used["whole axis"] += 1
            self.used["whole axis after a filter"] += x.model.shape[axis] != MOVABLE_ROWS[0]

    def span(self):
        """Meets a NumPy array that is as long as the rows."""
        x, axis = self.movable_operand()
        if axis is None:
            return
        y = self.constant(*x.pooled.shape[axis:])
        y.model = np.zeros(x.model.shape[axis:], y.pooled.dtype)
        if axis == 0 and len(x.shape) < 3 and self.random.random() < 0.4:
            count = len(x.pooled)
            bounds = {"error": count * x.error * y.size, "terms": count * x.size * y.size}
            added = self.add(lambda u, v: v.T @ u, x, y, **bounds, accurate=True)
        else:
            added = self.add(self.pick([np.add, np.maximum]), x, y, error=x.error)
        self.used["spanning"] += added is not None

    def persist(self):
        x = self.operand()
        if not set(x.model.shape) & set(SITE_ROWS):
            self.values.append(Value(x.pooled, x.lazy.persist(), x.model, x.error))
            self.used["persisted"] += 1

    def cross(self):
        """Takes a statistic of movable rows to the sites' rows, and one of theirs back."""
        movable, pinned = self.values[1], self.values[4]
        for x, y in self.random.permutation([(movable, pinned), (pinned, movable)]):
            self.add(lambda u, v: u - np.sum(v > 0, axis=0) / 64, x, y)
