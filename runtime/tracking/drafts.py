"""The reports that a tracker could send for one frame, each with the state that it would leave."""

from typing import NamedTuple

import numpy as np

from cbedge.runtime.backends.cpu import aiming, refine
from cbedge.runtime.backends.cpu.compiled import Direct
from cbedge.runtime.report import Report
from cbedge.runtime.tracking.payload import AFRESH, QUIET_BITS, Part, Update
from cbedge.runtime.tracking.state import SIZE_STEPS, Layer, Rules, State

_SCALES = np.array(SIZE_STEPS)

_aim_from, _best_scale, _layer_gain, _best_words = map(
    Direct, (aiming.aim_from, aiming.best_scale, aiming.layer_gain, refine.best_words)
)


class Draft(NamedTuple):
    update: Update
    state: State
    w: np.ndarray  # what the BS would use: the state's precoder, unless that is quiet
    gains: list[float]  # its SGCS in each layer


def fresh_draft(rules: Rules, e: np.ndarray, rank: int, bits: int, quiet: bool = False) -> Draft:
    """The ordinary report that leaves one bit free. e: the frame's directions."""
    shares = rules.payloads.shares(rank, bits - QUIET_BITS * quiet, 0)
    widths = rules.payloads.first.widths(shares[0])
    parts = [Part(AFRESH, _best_words(e[:1], refine.ANY_BEAM, widths, rules.first), shares[0])]
    state = rules.begun(None, rank, int(parts[0].words[0]))
    for number, share in enumerate(shares):
        if number:
            parts.append(_restarted(rules, e, state, number, share))
        rules.set_layer(state, number, parts[-1], None)
    update = Update(0, parts, quiet)
    return judged(e, update, rules.finished(state, update, None), state.w)


def reported_draft(rules: Rules, e: np.ndarray, report: Report) -> Draft:
    """The same, from another back end's search."""
    update = rules.payloads.unpack(report.index, report.rank, report.bits + 1)
    state = rules.applied(update, None)
    return judged(e, update, state, state.w)


def judged(e: np.ndarray, update: Update, state: State, w: np.ndarray) -> Draft:
    return Draft(update, state, w, layer_gains(e, w))


def layer_gains(e: np.ndarray, w: np.ndarray) -> list[float]:
    return [_layer_gain(e, w, layer) for layer in range(len(w))]


def refining_draft(
    rules: Rules, e: np.ndarray, base: State, distance: int, bits: int, enough: list[float]
) -> Draft | None:
    """None if the bits are too few.

    enough: for each layer, the gain below which a new start of that layer alone is tried too.
    """
    shares = rules.payloads.shares(len(enough), bits, distance)
    if min(shares) < 0:
        return None
    state, parts, gains = rules.begun(base, len(shares)), [], []
    for number, share in enumerate(shares):
        part, before, gain = None, None, -1.0
        if number < len(base.layers):
            before = rules.coasted(base.layers[number], distance)
            part = _refined(rules, e, state, number, share, before)
            rules.set_layer(state, number, part, before)
            gain = _layer_gain(e, state.w, number)
        if number and gain < enough[number] and share >= rules.payloads.fewest_bits:
            restart = _restarted(rules, e, state, number, share)
            rules.set_layer(state, number, restart, None)
            if part and _layer_gain(e, state.w, number) < gain:
                rules.set_layer(state, number, part, before)
            else:
                part, gain = restart, _layer_gain(e, state.w, number)
        if not part:
            return None
        parts.append(part)
        gains.append(gain)
    update = Update(distance, parts)
    return Draft(update, rules.finished(state, update, base), state.w, gains)


def _refined(
    rules: Rules, e: np.ndarray, state: State, number: int, share: int, before: Layer
) -> Part:
    aim = _aim_from(e, state.w, number, before.motion[0], before.size)
    widths = rules.payloads.steps.widths(share)
    words = _best_words(aim, state.beam, widths, rules.steps)
    return Part(_best_scale(aim, words, _SCALES, rules.steps), words, share)


def _restarted(rules: Rules, e: np.ndarray, state: State, number: int, share: int) -> Part:
    aim = _aim_from(e, state.w, number, e[0], 1.0)[:-1] * rules.first.carriers[state.beam].conj()
    widths = rules.payloads.later.widths(share)
    return Part(AFRESH, _best_words(aim, refine.ANY_BEAM, widths, rules.later), share)
