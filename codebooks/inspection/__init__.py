"""What a channel file or a codebook holds, as figures, text and a picture."""

from cbedge.codebooks.inspection.channels import inspect_channels
from cbedge.codebooks.inspection.codebook import inspect_codebook, is_codebook

__all__ = ["inspect_channels", "inspect_codebook", "is_codebook"]
