"""What turns one UE's frames into reports, frame by frame, as a run's options ask."""

from collections.abc import Callable, Iterable

import numpy as np

from cbedge.runtime.link.report_options import ReportOptions
from cbedge.runtime.report import Acknowledgement, Report
from cbedge.runtime.tracking.predictor import Predictor
from cbedge.runtime.ue import UE

Reporter = Callable[..., Report]  # as `UE.report`
Acknowledgements = Callable[[], Iterable[Acknowledgement]]


def new_reporter(
    ue: UE,
    options: ReportOptions,
    acknowledgements: Acknowledgements | None = tuple,
    first_sequence: int | None = None,
) -> Reporter:
    """acknowledgements: gives those that have come. None says that no report is ever lost."""
    if not options.is_over_time:
        return ue.report
    if not options.track:
        predictor = Predictor(options.ahead or 0, ue.codebook.array)

        def predicted(frame: np.ndarray, noise_power: float | None, **asked: int | None) -> Report:
            return ue.report(
                predictor.predict(frame, noise_power), noise_power=noise_power, **asked
            )

        return predicted

    tracker = ue.track(options.ahead or 0, first_sequence)

    def tracked(frame: np.ndarray, noise_power: float | None, **asked: int | None) -> Report:
        for acknowledgement in acknowledgements() if acknowledgements else ():
            tracker.acknowledge(acknowledgement)
        report = tracker.report(frame, noise_power=noise_power, **asked)
        if not acknowledgements:
            tracker.acknowledge(Acknowledgement(report.sequence, report.sequence))
        return report

    return tracked
