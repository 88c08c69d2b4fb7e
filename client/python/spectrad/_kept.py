"""Arrays that a server keeps, so that they cross the wire once.

A kept array is known by its memory. Any row-major view of all of it travels as a digest, so no
method has to treat one specially.
"""

from __future__ import annotations

import concurrent.futures
import hashlib
from typing import Any

import numpy as np

from spectrad._memory import Array, Memory, owner_of


class Snapshot(Memory):
    """A read-only copy of an array's elements, as they go on the wire."""

    def __init__(self, x: Array, dtype: np.dtype[Any]) -> None:
        self._elements = np.array(x, dtype.newbyteorder("<"), order="C").reshape(-1)
        super().__init__(self._elements.ctypes.data, self._elements.nbytes, read_only=True)
        self.digest = hashlib.sha256(self._elements.view(np.uint8).data).digest()
        # The same values in the types that methods have converted them to.
        self.conversions: dict[np.dtype[Any], Snapshot] = {}
        # Whether a call in pieces has used it, so that its server probably has it.
        self.was_used = False
        # The latest request that brought the payload. Its result is the time when that ended.
        self.upload: concurrent.futures.Future[float] | None = None

    def view(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(self).view(self._elements.dtype).reshape(shape)


class Kept:
    """A snapshot of an array, from a client's `keep`. It stands for that array in any call.

    It belongs to no client or server, and pickles. `np.asarray` gives its elements, read-only.
    """

    def __init__(self, x: Array) -> None:
        """Takes the snapshot.

        Args:
            x: An array of numbers.
        """
        self._array = Snapshot(x, x.dtype).view(x.shape)
        self.shape: tuple[int, ...] = x.shape
        self.dtype: np.dtype[Any] = self._array.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._array.astype(self.dtype if dtype is None else dtype, copy=bool(copy)).view()

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, (self._array,)

    def __repr__(self) -> str:
        return f"<spectrad.Kept {self.dtype}{list(self.shape)}>"


class _KeptArray(np.ndarray[Any, Any]):
    """A kept array that is still kept after pickling."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return frozen, (Kept(self),)

    def __deepcopy__(self, memo: Any) -> _KeptArray:
        return self


def array_of(source: Any) -> Array:
    """As np.asarray, but quicker for a Kept."""
    return source._array if type(source) is Kept else np.asarray(source)


def snapshot_of(x: Array) -> Snapshot | None:
    """The snapshot whose bytes are exactly those of `x`, if there is one."""
    if x.base is None or type(owner := owner_of(x)) is not Snapshot:
        return None
    is_whole = x.nbytes == owner.size > 0 and x.flags.c_contiguous and x.dtype.isnative
    return owner if is_whole else None


def frozen(source: Any) -> Array:
    """An array that nobody else can change: a kept one itself, and otherwise a copy."""
    x = np.asarray(source)
    return x.view(_KeptArray) if snapshot_of(x) else np.array(x)


def converted(x: Array, dtype: Any) -> Array:
    """As x.astype(dtype), but a kept array stays kept."""
    snapshot = snapshot_of(x)
    if snapshot is None or x.dtype != snapshot.view((-1,)).dtype:
        return x.astype(dtype)
    if (dtype := np.dtype(dtype)) not in snapshot.conversions:
        snapshot.conversions[dtype] = Snapshot(x, dtype)
    return snapshot.conversions[dtype].view(x.shape)
