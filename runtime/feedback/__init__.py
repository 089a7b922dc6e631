"""Files of reports, and files of the precoders that they decode to."""

from cbedge.runtime.feedback.live_recorder import LiveRecorder
from cbedge.runtime.feedback.loader import Feedback, read_feedback
from cbedge.runtime.feedback.precoders import write_precoders
from cbedge.runtime.feedback.recorder import Recorder

__all__ = ["Feedback", "LiveRecorder", "Recorder", "read_feedback", "write_precoders"]
