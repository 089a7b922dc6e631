"""Several layers use the same kernels as one."""

from cbedge.runtime.backends.cpu.stages import CpuBackend

__all__ = ["CpuBackend"]
