"""Downlink channels from Sionna's 3GPP TR 38.901 models, set up as the shipped sets are.

That is a half-wavelength line array at the BS, one UE antenna, 3.5 GHz and 20 MHz. Every sample is
an independent drop.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from sionna.phy import config
from sionna.phy.channel import cir_to_ofdm_channel, gen_single_sector_topology, tr38901

CARRIER_HZ, BANDWIDTH_HZ = 3.5e9, 20e6
CDL_DELAY_SPREAD_SECONDS = 100e-9


def simulate(name: str, seed: int, shape: tuple[int, int, int], chunk: int) -> Iterator[np.ndarray]:
    """Chunks of complex64 (sample, subcarrier, antenna). `name` is umi, uma, or cdl-a to cdl-e."""
    count, subcarriers, antennas = shape
    config.seed = seed
    draw = _model(name, antennas, chunk)
    frequencies = (
        torch.arange(subcarriers, device=config.device) / subcarriers - 0.5
    ) * BANDWIDTH_HZ
    for start in range(0, count, chunk):
        # (batch, rx, rx antenna, tx, tx antenna, time, subcarrier)
        h = cir_to_ofdm_channel(frequencies, *draw())[: count - start]
        yield h[:, 0, 0, 0, :, 0].transpose(1, 2).numpy(force=True)


def _model(name: str, antennas: int, chunk: int) -> Callable[[], Any]:
    """A function that draws one chunk's path gains and delays."""
    arrays = {
        "ut_array": tr38901.AntennaArray(1, 1, "single", "V", "omni", CARRIER_HZ),
        "bs_array": tr38901.AntennaArray(1, antennas, "single", "V", "38.901", CARRIER_HZ),
    }
    if name.startswith("cdl-"):
        cdl = tr38901.CDL(name[-1].upper(), CDL_DELAY_SPREAD_SECONDS, CARRIER_HZ, **arrays)
        return lambda: cdl(chunk, 1, 1.0)

    system = {"umi": tr38901.UMi, "uma": tr38901.UMa}[name](
        CARRIER_HZ, "low", **arrays, direction="downlink"
    )

    def drop() -> Any:
        system.set_topology(*gen_single_sector_topology(chunk, 1, name))
        return system(1, 1.0)

    return drop
