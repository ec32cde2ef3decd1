"""The generated tables of sweep.py. Each has a label for every objective, and rows in groups."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from workloads import Array, draw_columns, signal

GROUP_ROWS = 120
CLASSES = 5
CENSORED_SHARE = 0.3


@dataclass(frozen=True)
class Shape:
    rows: int
    numbers: int
    texts: int = 0
    # A text column has from ten values to this many, in even steps of their logarithm.
    most_values: int = 1_000_000


@dataclass(frozen=True)
class Table:
    """Features, of which the last ones are the codes of texts, and the other columns by name."""

    shape: Shape
    features: list[Array]
    labels: dict[str, Array]

    def feature_names(self) -> list[str]:
        return [f"f{j}" for j in range(len(self.features))]

    def arrow(self) -> pa.Table:
        """With each code as eight hexadecimal digits."""

        def text(codes: Array) -> pa.Array:
            words = [f"{code * 2654435761 % 2**32:08x}" for code in range(codes.max() + 1)]
            return pa.array(words).take(codes)

        columns = [x if x.dtype == np.float32 else text(x) for x in self.features]
        return pa.table(dict(zip(self.feature_names(), columns, strict=True)) | self.labels)


def _labels(effect: Array, others: list[Array]) -> dict[str, Array]:
    rng, n = np.random.default_rng(1), len(effect)
    noisy = effect + rng.standard_normal(n, dtype=np.float32)
    positive, censored = np.exp(noisy / 2), rng.random(n) < CENSORED_SHARE
    lower = np.where(censored, positive * rng.uniform(0.1, 1, n), positive)
    labels = {
        "real": noisy,
        "positive": positive,
        "count": rng.poisson(np.exp(effect / 2)),
        "flag": noisy > 0,
        "class": (2 * np.stack(others, axis=1) + rng.gumbel(size=(n, CLASSES))).argmax(1),
        "grade": np.clip(np.floor(noisy + 1), 0, 4),
        "time": np.where(censored, -lower, lower),
        "event": ~censored,
        "lower": lower,
        "upper": np.where(censored, np.inf, lower),
    }
    floats = {name: values.astype(np.float32) for name, values in labels.items()}
    return floats | {"query": np.arange(n, dtype=np.int32) // GROUP_ROWS}


def generate(shape: Shape) -> Table:
    values = np.geomspace(10, shape.most_values, shape.texts).round().astype(int)

    def draw(j: int, rng: Generator) -> Array:
        if j < shape.numbers:
            return rng.standard_normal(shape.rows, dtype=np.float32)
        # By Zipf's law, the n-th commonest value is n times rarer than the first.
        ranks: Array = (values[j - shape.numbers] + 1.0) ** rng.random(shape.rows)
        return ranks.astype(np.int32) - 1

    features = draw_columns(shape.numbers + shape.texts, draw)
    effects = np.random.default_rng(2).standard_normal(shape.most_values, dtype=np.float32)
    sources = [x if x.dtype == np.float32 else effects[x] for x in features]
    others = [signal(sources, 3, seed) for seed in range(3, 3 + CLASSES)]
    return Table(shape, features, _labels(signal(sources, 16, 2), others))
