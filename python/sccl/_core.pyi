from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, final, overload

from typing_extensions import Buffer, Self

class _DLPack(Protocol):
    def __dlpack__(self) -> Any: ...

_Array: TypeAlias = Buffer | _DLPack
_A = TypeVar("_A", bound=_Array)
_Op: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"]
_Counts: TypeAlias = Iterable[int] | None
_Stream: TypeAlias = int | None

class Error(Exception): ...
class InvalidArgumentError(Error, ValueError): ...
class RemoteError(Error): ...
class TimedOutError(Error, TimeoutError): ...

def init(device: int | None = None) -> Communicator: ...
def unique_id() -> bytes: ...
def allocate(nbytes: int, /) -> memoryview: ...

@final
class Communicator:
    def __new__(
        cls,
        id: bytes,
        rank: int,
        size: int,
        *,
        device: int | None = None,
        name: str | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> Self: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def device(self) -> int | None: ...
    @overload
    def all_reduce(
        self, data: _A, out: None = None, *, op: _Op = "sum", stream: _Stream = None
    ) -> _A: ...
    @overload
    def all_reduce(
        self, data: _Array, out: _A, *, op: _Op = "sum", stream: _Stream = None
    ) -> _A: ...
    @overload
    def reduce(
        self, data: _A, out: None = None, *, root: int = 0, op: _Op = "sum", stream: _Stream = None
    ) -> _A | None: ...
    @overload
    def reduce(
        self, data: _Array, out: _A, *, root: int = 0, op: _Op = "sum", stream: _Stream = None
    ) -> _A | None: ...
    def broadcast(self, data: _A, *, root: int = 0, stream: _Stream = None) -> _A: ...
    def all_gather(
        self, data: _Array, out: _A, *, counts: _Counts = None, stream: _Stream = None
    ) -> _A: ...
    def reduce_scatter(
        self,
        data: _Array,
        out: _A,
        *,
        op: _Op = "sum",
        counts: _Counts = None,
        stream: _Stream = None,
    ) -> _A: ...
    def gather(
        self, data: _Array, out: _A | None = None, *, root: int = 0, stream: _Stream = None
    ) -> _A | None: ...
    def scatter(
        self, data: _Array | None, out: _A, *, root: int = 0, stream: _Stream = None
    ) -> _A: ...
    @overload
    def all_to_all(
        self,
        data: _A,
        out: None = None,
        *,
        counts: _Counts = None,
        out_counts: _Counts = None,
        stream: _Stream = None,
    ) -> _A: ...
    @overload
    def all_to_all(
        self,
        data: _Array,
        out: _A,
        *,
        counts: _Counts = None,
        out_counts: _Counts = None,
        stream: _Stream = None,
    ) -> _A: ...
    def barrier(self, *, stream: _Stream = None) -> None: ...
    def send(self, data: _Array, dest: int, *, tag: int = 0, stream: _Stream = None) -> None: ...
    def recv(
        self, out: _Array, source: int | None = None, *, tag: int = 0, stream: _Stream = None
    ) -> int: ...
    def send_recv(
        self,
        data: _Array,
        dest: int,
        out: _Array,
        source: int | None = None,
        *,
        tag: int = 0,
        stream: _Stream = None,
    ) -> int: ...
    @overload
    def split(self, color: int, key: int = 0) -> Communicator: ...
    @overload
    def split(self, color: int | None, key: int = 0) -> Communicator | None: ...
    def shrink(self, exclude: Iterable[int] = ()) -> Communicator | None: ...
    def check(self) -> None: ...
    def diagnosis(self) -> str: ...
    def close(self) -> None: ...
    def abort(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
