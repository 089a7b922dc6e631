"""From a codebook to something that runs: builds for this machine, and a network's inputs."""

from cbedge.export.build import build_engine, open_ue
from cbedge.export.inputs import model_inputs

__all__ = ["build_engine", "model_inputs", "open_ue"]
