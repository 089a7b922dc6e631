"""Downlink channels from Sionna's 3GPP TR 38.901 models. Every sample is an independent drop."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from sionna.phy import config
from sionna.phy.channel import cir_to_ofdm_channel, gen_single_sector_topology, tr38901

from cbedge.codebooks.scenarios.setups import Chunk, Setup
from cbedge.codebooks.scenarios.sionna_arrays import bs_array, port_order, ue_array

CDL_DELAY_SPREAD_SECONDS = 100e-9
DENSE_URBAN_LAYOUT = {"isd": 200.0, "indoor_probability": 0.8}
_KMH = 1 / 3.6  # in m/s


def simulate(name: str, setup: Setup, seed: int, count: int, chunk: int) -> Iterator[Chunk]:
    config.seed = seed
    arrays = {
        "ut_array": ue_array(setup.rx, setup.carrier),
        "bs_array": bs_array(setup.array, setup.carrier, tilted_columns=name == "dense-urban"),
    }
    ports = port_order(arrays["bs_array"], setup.array)
    draw = (_delay_line if name.startswith("cdl-") else _sector)(name, setup, arrays, chunk)
    band = torch.arange(setup.subcarriers, device=config.device) / setup.subcarriers - 0.5
    for start in range(0, count, chunk):
        paths, speeds = draw(setup.slots or 1, 1 / setup.period)
        # (batch, rx, rx antenna, tx, tx antenna, time, subcarrier)
        h = cir_to_ofdm_channel(band * setup.bandwidth, *paths)[: count - start, 0, :, 0]
        yield h.permute(0, 3, 1, 4, 2).numpy(force=True)[..., ports], speeds[: len(h)]


# Each of these gives a function that draws one chunk's path gains and delays, for a number of
# slots and their rate, and each UE's km/h.


def _delay_line(name: str, setup: Setup, arrays: dict[str, Any], chunk: int) -> Callable[..., Any]:
    speeds = dict.fromkeys(["min_speed", "max_speed"], setup.speed * _KMH)
    cdl = tr38901.CDL(name[-1].upper(), CDL_DELAY_SPREAD_SECONDS, setup.carrier, **arrays, **speeds)
    return lambda slots, rate: (cdl(chunk, slots, rate), np.full(chunk, setup.speed))


def _sector(name: str, setup: Setup, arrays: dict[str, Any], chunk: int) -> Callable[..., Any]:
    dense = name == "dense-urban"
    model = (tr38901.UMi if name == "umi" else tr38901.UMa)(
        setup.carrier, "low", **arrays, direction="downlink"
    )
    layout = {"min_ut_velocity": 1.0, "max_ut_velocity": 1.0} | (
        DENSE_URBAN_LAYOUT if dense else {}
    )

    def drop(slots: int, rate: float) -> Any:
        *places, bs_orientation, heading, indoor = gen_single_sector_topology(
            chunk, 1, "uma" if dense else name, **layout
        )
        if dense:
            bs_orientation[..., 1] = 0  # upright, since its columns carry the tilt
        speed = torch.where(indoor, setup.speed * _KMH, setup.outdoor_speed * _KMH)
        model.set_topology(*places, bs_orientation, heading * speed[..., None], indoor)
        kmh = np.where(indoor[:, 0].numpy(force=True), setup.speed, setup.outdoor_speed)
        return model(slots, rate), kmh

    return drop
