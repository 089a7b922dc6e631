"""The UE and BS runtimes, and the files that they share. Imports neither torch nor TensorRT."""

from cbedge.runtime.bs import BS
from cbedge.runtime.channels import open_channels, read_channels
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.errors import CbedgeError, UnusableFrameError
from cbedge.runtime.link.receiver import Receiver
from cbedge.runtime.link.sender import Sender
from cbedge.runtime.metrics import layer_sgcs, mmse_rate, rate, sgcs
from cbedge.runtime.report import Acknowledgement, Report, Reports
from cbedge.runtime.tracking.predictor import Predictor
from cbedge.runtime.ue import UE

__all__ = [
    "BS",
    "UE",
    "Acknowledgement",
    "CbedgeError",
    "Codebook",
    "Predictor",
    "Receiver",
    "Report",
    "Reports",
    "Sender",
    "UnusableFrameError",
    "layer_sgcs",
    "mmse_rate",
    "open_channels",
    "rate",
    "read_channels",
    "sgcs",
]
