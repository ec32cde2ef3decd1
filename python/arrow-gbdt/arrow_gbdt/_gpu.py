"""Arrays on a GPU: CuPy's, PyTorch's, and any other with `__cuda_array_interface__`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from . import _native
from ._columns import is_a, plain_tensor


@dataclass(frozen=True)
class Matrix:
    """A matrix that the engine reads where it lies. Its tables are good only while it lives."""

    array: Any
    native: _native.GpuMatrix
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @staticmethod
    def of(data: Any) -> "Matrix | None":
        """`data`, if it is a matrix of numbers on a GPU, once the work that makes it is done."""
        if not is_on_gpu(data):
            return None
        array = plain_tensor(data) if is_a(data, "torch", "Tensor") else data
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise ValueError("an array on a GPU cannot have a mask: write NaN where it is missing")
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        if len(shape) != 2 or 0 in shape or dtype.kind not in "fiub":
            return None
        return Matrix(array, _opened(array), shape, dtype)

    def gives_results(self) -> bool:
        """Whether arrays of its kind can be made."""
        return is_a(self.array, "torch", "Tensor") or is_a(self.array, "cupy", "ndarray")

    def predict(
        self, scorer: _native.Scorer, table: pa.Table, classes: pa.ChunkedArray | None
    ) -> dict[str, Any]:
        """The columns of a prediction, as arrays of this one's kind on its GPU."""
        names = scorer.schema().names
        if classes is None:
            responses, raw_scores = (self._empty(len(names) // 2, "float64") for _ in range(2))
            scorer.predict_on_gpu(table, _opened(responses), _opened(raw_scores), None, None)
            return dict(zip(names, [*responses.T, *raw_scores.T], strict=True))
        chances, raw_scores, positions = (
            self._empty(1, it) for it in ("float64",) * 2 + ("int64",)
        )
        every = self._empty(len(classes), "float64") if "probabilities" in names else None
        opened = (_opened(chances), _opened(raw_scores), _opened(positions))
        scorer.predict_on_gpu(table, *opened, None if every is None else _opened(every))
        columns = {
            "prediction": self._take(classes.to_numpy(), positions[:, 0]),
            "probability": chances[:, 0],
            "probabilities": every,
            "raw_score": raw_scores[:, 0],
        }
        return {name: columns[name] for name in names}

    def _empty(self, width: int, dtype: str) -> Any:
        """A matrix with as many rows, in which each column is contiguous."""
        shape = (width, self.shape[0])
        if is_a(self.array, "torch", "Tensor"):
            import torch

            return self.array.new_empty(shape, dtype=getattr(torch, dtype)).T
        import cupy

        with self.array.device:
            return cupy.empty(shape, dtype).T

    def _take(self, classes: Any, positions: Any) -> Any:
        """Classes that a GPU's array cannot hold, such as text, are NumPy's."""
        is_tensor = is_a(self.array, "torch", "Tensor")
        if classes.dtype.kind not in "fiub":
            return classes[positions.cpu().numpy() if is_tensor else positions.get()]
        if is_tensor:
            import torch

            # PyTorch cannot index its wider unsigned types.
            classes = classes.astype(np.int64) if classes.dtype.char in "HILQ" else classes
            return torch.tensor(classes, device=positions.device)[positions]
        import cupy

        with positions.device:
            return cupy.asarray(classes)[positions]


def is_on_gpu(data: Any) -> bool:
    if is_a(data, "torch", "Tensor"):
        return bool(data.is_cuda)
    return hasattr(data, "__cuda_array_interface__")


def may_use(device: object) -> bool:
    """Whether a job with this `device` may run on CUDA."""
    return not str(device).lower().startswith(("cpu", "wgpu"))


def _opened(array: Any) -> _native.GpuMatrix:
    if is_a(array, "torch", "Tensor"):
        import torch

        # PyTorch's interface names no stream.
        return _native.GpuMatrix(array, torch.cuda.current_stream(array.device).cuda_stream)
    return _native.GpuMatrix(array, array.__cuda_array_interface__.get("stream"))
