"""Channel files, read as complex (sample, [rx,] subcarrier, antenna)."""

from cbedge.runtime.channels.channels import Channels, as_channels
from cbedge.runtime.channels.layout import Layout, parse_axes
from cbedge.runtime.channels.opening import open_channels, read_channels

__all__ = [
    "Channels",
    "Layout",
    "as_channels",
    "open_channels",
    "parse_axes",
    "read_channels",
]
