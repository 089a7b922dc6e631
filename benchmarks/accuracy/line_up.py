"""Like for like: what each codebook is scored at, and what the rivals take from the codebooks."""

from collections.abc import Sequence

from cbedge.benchmarks.accuracy.layered_feedback import CodebookFeedback
from cbedge.benchmarks.rivals import Geometry, Subbands
from cbedge.benchmarks.rivals.contender import CodebookContender
from cbedge.codebooks.array_finder import geometry_of
from cbedge.runtime.channels import Channels
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_SEARCH_BITS


def at_each_size(
    codebooks: Sequence[CodebookContender], sizes: Sequence[int]
) -> tuple[list[CodebookContender], dict[str, str]]:
    """Each codebook's shorter reports and then its own, and why any is left out."""
    if sizes and not codebooks:
        raise CbedgeError("--bits shortens a codebook's reports. Give a codebook, or leave it out.")
    for bits in sizes:
        _check_any_serves(codebooks, 1, bits)
    contenders, left_out = [], {}
    for each in codebooks:
        for bits in sorted({bits for bits in sizes if bits < each.bits}):
            if reason := _refusal(each, 1, bits):
                left_out[f"{each.name} at {bits} bits"] = reason
            else:
                contenders.append(CodebookContender(each.ue, each.name, bits))
        contenders.append(each)
    return contenders, left_out


def at_each_rank(
    codebooks: Sequence[CodebookContender], shown: Sequence[int], most: int, asked: Sequence[int]
) -> tuple[list[CodebookFeedback], dict[str, str]]:
    """Each with the ranks that it has up to `most`, and why it lacks one of those `shown`."""
    for rank in asked if codebooks else ():
        _check_any_serves(codebooks, rank, None)
    schemes, left_out = [], {}
    for each in codebooks:
        refusals = {rank: _refusal(each, rank, each.bits) for rank in range(1, most + 1)}
        schemes.append(CodebookFeedback(each, [rank for rank in refusals if not refusals[rank]]))
        if lacking := [rank for rank in shown if refusals[rank]]:
            left_out[f"{each.name} at {each.bits} bits from rank {lacking[0]}"] = refusals[
                lacking[0]
            ]
    return schemes, left_out


def rivals_array(
    channels: Channels, codebooks: Sequence[CodebookContender], array: str | None
) -> tuple[Geometry, str]:
    """The array, and in words how it is known."""
    if array is not None:
        return geometry_of(channels, array), "as given"
    stored = sorted({each.ue.codebook.array for each in codebooks if each.ue.codebook.array})
    if len(stored) > 1:
        raise CbedgeError(
            f"The codebooks name different arrays: {' and '.join(stored)}. "
            "Say with --array which the rivals should assume."
        )
    if stored:
        return geometry_of(channels, stored[0]), "as in the codebook"
    return geometry_of(channels, None), "found from the channels"


def rivals_subbands(
    subcarriers: int, codebooks: Sequence[CodebookContender], size: int | None
) -> Subbands:
    """Unless told otherwise, the finest that a codebook reports on, or else is scored on."""
    if size is not None or not codebooks:
        return Subbands.of(subcarriers, size)
    long = [each for each in codebooks if each.bits > MAX_SEARCH_BITS]
    return Subbands(
        max((each.ue.codebook.scheme.subband_edges for each in long or codebooks), key=len)
    )


def _check_any_serves(codebooks: Sequence[CodebookContender], rank: int, bits: int | None) -> None:
    reasons = [
        (each.name, _refusal(each, rank, each.bits if bits is None else bits)) for each in codebooks
    ]
    if all(reason for _, reason in reasons):
        raise CbedgeError("{}: {}.".format(*reasons[-1]))


def _refusal(contender: CodebookContender, rank: int, bits: int) -> str:
    """Why the codebook has no such report, or nothing if it has."""
    try:
        contender.ue.codebook.scheme.check_request(rank, bits)
    except CbedgeError as error:
        return str(error).rstrip(".")
    return ""
