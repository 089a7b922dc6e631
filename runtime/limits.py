"""Sizes above anything real. Past them cbedge refuses before it allocates."""

from cbedge.runtime.errors import CbedgeError

MAX_ANTENNAS = 512
MAX_RX = 16
MAX_RANK = 4
MAX_SUBCARRIERS = 16_384
MAX_SUBBANDS = 512
MAX_AXES = 12
MAX_AHEAD = 16
MAX_BITS = 400  # of method gain
MAX_PAYLOAD_BITS = 2048  # of any report: published networks are that large
MAX_SEARCH_BITS = 12
MAX_CODEBOOK_BYTES = 1 << 30


def check_range(name: str, value: int, highest: int) -> None:
    if not 1 <= value <= highest:
        raise CbedgeError(f"{name} must be from 1 to {highest}, not {value}.")


def check_frame_shape(subcarriers: int, antennas: int) -> None:
    check_range("The number of subcarriers", subcarriers, MAX_SUBCARRIERS)
    check_range("The number of antennas", antennas, MAX_ANTENNAS)
