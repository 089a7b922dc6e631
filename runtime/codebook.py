"""The `.cbk` file: a ZIP of a JSON header, .npy tables and the ONNX encoder, with no pickle."""

import hashlib
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import FrameShape
from cbedge.runtime.limits import MAX_CODEBOOK_BYTES, check_frame_shape
from cbedge.runtime.schemes import KINDS, Scheme
from cbedge.runtime.support.arrays import DAMAGE, npy_bytes, parse_npy, read_members
from cbedge.runtime.support.files import PathLike, write_whole

FORMAT_VERSION = 2
HEADER, ENCODER, MARKS = "header.json", "encoder.onnx", "marks.npy"
FINGERPRINT, CHECKSUM, VALIDATION = "fingerprint", "checksum", "validation.npy"


@dataclass(frozen=True, eq=False)
class Codebook:
    """All that a UE and a BS must share, with how it was made and how it scored."""

    scheme: Scheme
    encoder_onnx: bytes = field(repr=False)  # if empty, `encoder` makes it from the scheme
    design: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    # uint64 hashes of some training samples, by which a benchmark knows them again.
    training_marks: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64), repr=False)
    # Of an imported network: complex64 frames, on which an FP16 engine is judged.
    validation_frames: np.ndarray | None = field(default=None, repr=False)
    # The scheme and the fingerprint that a file gave, which stands while the BS's tables do.
    _loaded_as: tuple[Scheme, str] | None = field(default=None, repr=False)

    @property
    def bits(self) -> int:
        return self.scheme.bits

    @property
    def rank(self) -> int:
        """The most layers in a report."""
        return self.scheme.rank

    @property
    def array(self) -> str | None:
        """The form of the BS array that it was designed for, such as "2p,8h,2v", if recorded."""
        array = self.design.get("array")
        return array if isinstance(array, str) else None

    @property
    def method(self) -> str:
        return self.scheme.method

    @property
    def frame_shape(self) -> FrameShape:
        return self.scheme.frame_shape

    def encoder(self) -> bytes:
        """The ONNX model: the stored one, or else the scheme's."""
        from cbedge.runtime.schemes.graphs import encoder_onnx  # onnx is slow to import

        return self.encoder_onnx or encoder_onnx(self.scheme)

    @cached_property
    def fingerprint(self) -> str:
        """What a UE and a BS must have in common: 64 hex digits that name the BS's tables."""
        if self._loaded_as:
            scheme, fingerprint = self._loaded_as
            if scheme is self.scheme or _contract(scheme) == _contract(self.scheme):
                return fingerprint
        return _contract(self.scheme)

    @cached_property
    def build_key(self) -> str:
        """64 hex digits that name all that a back end is built from."""
        return _digest({ENCODER: self.encoder_onnx, **_as_bytes(self.scheme, self.scheme.stored())})

    def on_grid(self, subcarriers: int | None) -> "Codebook":
        """For the same band on another number of subcarriers. Reports and fingerprint stay."""
        if subcarriers is None or subcarriers == self.scheme.subcarriers:
            return self
        if not isinstance(subcarriers, int | np.integer):
            raise CbedgeError(f"subcarriers must be a whole number, not {subcarriers!r}.")
        check_frame_shape(subcarriers, self.scheme.antennas)
        scheme = self.scheme.on_grid(int(subcarriers))
        return replace(self, scheme=scheme, encoder_onnx=b"", _loaded_as=(scheme, self.fingerprint))

    def save(self, path: PathLike) -> None:
        members = self._members()
        with write_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                # A bare ZipInfo has a fixed date, so one codebook is always the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content)

    @classmethod
    def load(cls, path: PathLike) -> "Codebook":
        with Path(path).open("rb") as file:
            try:
                return cls._from_members(read_members(file, MAX_CODEBOOK_BYTES))
            except _NewerFormatError as error:
                raise CbedgeError(f"{path} {error}. Upgrade cbedge to read it.") from None
            except DAMAGE as error:
                raise CbedgeError(
                    f"{path} is not a cbedge codebook, or was cut or altered "
                    f"({str(error).rstrip('.')}). Copy it again, or make one with 'cbedge design'."
                ) from error

    def __reduce__(self) -> tuple[Callable[..., "Codebook"], tuple[dict[str, bytes]]]:
        """As a file holds it, without the tables that were worked out since."""
        return self._from_members, (self._members(),)

    def _members(self) -> dict[str, bytes]:
        values = self.scheme.stored()
        tables = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        header = {
            "format": FORMAT_VERSION,
            "kind": self.scheme.kind,
            "sizes": {name: np.array(values[name]).item() for name in values if name not in tables},
            "design": self.design,
            "scores": self.scores,
        }
        members = {
            HEADER: json.dumps(header, indent=1).encode(),
            ENCODER: self.encoder_onnx,
            FINGERPRINT: self.fingerprint.encode(),
            MARKS: npy_bytes(self.training_marks),
            **{f"tables/{name}.npy": npy_bytes(table) for name, table in tables.items()},
        }
        if self.validation_frames is not None:
            members[VALIDATION] = npy_bytes(self.validation_frames)
        return {**members, CHECKSUM: _digest(members).encode()}

    @classmethod
    def _from_members(cls, members: dict[str, bytes]) -> "Codebook":
        header = json.loads(members[HEADER])
        if header["format"] > FORMAT_VERSION:
            raise _NewerFormatError(
                f"has format version {header['format']}, and this cbedge reads {FORMAT_VERSION}"
            )
        # In format 1 the fingerprint is also the checksum.
        fingerprint = members[FINGERPRINT].decode()
        checksum = members.pop(FINGERPRINT if header["format"] == 1 else CHECKSUM).decode()
        if checksum != _digest(members) or len(bytes.fromhex(fingerprint)) != 32:
            raise CbedgeError("its contents do not match its checksum")
        if header["kind"] not in KINDS:
            raise _NewerFormatError(f"uses the method {header['kind']!r}, which is new")
        kind = KINDS[header["kind"]]
        types = get_type_hints(kind)
        if any(type(size) not in (int, types.get(name)) for name, size in header["sizes"].items()):
            raise CbedgeError("a size is of the wrong type")
        tables: dict[str, Any] = {
            Path(name).stem: parse_npy(content)
            for name, content in members.items()
            if name.startswith("tables/")
        }
        scheme = kind(**header["sizes"], **tables)
        scores = {name: float(score) for name, score in dict(header["scores"]).items()}
        marks = parse_npy(members[MARKS])
        design = dict(header["design"])
        frames = parse_npy(members[VALIDATION]) if VALIDATION in members else None
        return cls(scheme, members[ENCODER], design, scores, marks, frames, (scheme, fingerprint))


def as_codebook(source: Codebook | PathLike) -> Codebook:
    return source if isinstance(source, Codebook) else Codebook.load(source)


class _NewerFormatError(Exception):
    pass


def _contract(scheme: Scheme) -> str:
    return _digest(_as_bytes(scheme, scheme.decoder_tables()))


def _as_bytes(scheme: Scheme, values: dict[str, Any]) -> dict[str, bytes]:
    return {f"{scheme.kind}/{name}": np.asarray(each).tobytes() for name, each in values.items()}


def _digest(members: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(members.items()):
        digest.update(f"{name}\n{len(content)}\n".encode())
        digest.update(content)
    return digest.hexdigest()
