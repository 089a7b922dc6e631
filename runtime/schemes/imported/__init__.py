"""A user's own encoder and decoder, with one of two quantisers between them."""

from cbedge.runtime.schemes.imported.clustered import ClusteredScheme
from cbedge.runtime.schemes.imported.scheme import ImportedScheme
from cbedge.runtime.schemes.imported.uniform import UniformScheme

__all__ = ["ClusteredScheme", "ImportedScheme", "UniformScheme"]
