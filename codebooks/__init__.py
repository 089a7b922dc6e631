"""Codebook design. Torch is imported only to train `cnn`, or to export a user's module."""

from cbedge.codebooks.designer import design
from cbedge.codebooks.imported import import_model
from cbedge.codebooks.scenarios import generate

__all__ = ["design", "generate", "import_model"]
