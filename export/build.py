"""The slow preparation of a back end for one codebook, done once on the machine that runs it."""

from contextlib import closing

from cbedge.export.check import CHECK_FRAMES, check_backend, check_fp16, validation_frames
from cbedge.export.compilers import compile_cubin, compile_engine
from cbedge.runtime import UE
from cbedge.runtime.backends import GPU_BACKENDS, first_working, open_backend
from cbedge.runtime.backends.backend import Backend
from cbedge.runtime.backends.builds import BuildFile, NotBuiltError, ReadOnlyCacheError
from cbedge.runtime.backends.gpu.backend import CUBIN, ENGINE, GpuBackend, Target
from cbedge.runtime.codebook import Codebook, as_codebook
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.support.files import PathLike
from cbedge.runtime.support.progress import log


def build_engine(
    codebook: Codebook | PathLike,
    backend: str = "auto",
    subcarriers: int | None = None,
    *,
    fp16: bool = False,
) -> str:
    """Build a back end, check it against the reference and keep it in the cache folder.

    Returns the back end's name, which for "auto" is the fastest that could be built.

    fp16: run an imported network in half precision, on tensorrt, unless that loses too much SGCS.
    """
    loaded = as_codebook(codebook).on_grid(subcarriers)
    if fp16:
        validation_frames(loaded)
        if backend not in ("auto", "tensorrt"):
            raise CbedgeError(f"Only the tensorrt back end has FP16, not {backend}.")
        return _build(loaded, "tensorrt", fp16)
    return first_working(loaded, backend, lambda name: _build(loaded, name))


def open_ue(
    codebook: Codebook | PathLike, backend: str = "auto", subcarriers: int | None = None
) -> UE:
    """Open a `UE`, first building whatever is missing and saying so on the `cbedge` logger."""
    loaded = as_codebook(codebook).on_grid(subcarriers)

    def start(name: str) -> UE:
        try:
            if name not in GPU_BACKENDS:
                _cpu_file(loaded, name).load()
            return UE(loaded, name)
        except NotBuiltError as missing:
            log.info("%s.", missing.cause)
        try:
            return UE(loaded, _build(loaded, name))
        except ReadOnlyCacheError:
            if name in GPU_BACKENDS:
                raise
        log.info("The cache is read-only, so the %s back end is checked at each start.", name)
        _check(open_backend(loaded, name)[1], loaded)
        return UE(loaded, name)

    return first_working(loaded, backend, start)


def _build(codebook: Codebook, name: str, fp16: bool = False) -> str:
    target = Target(codebook, name) if name in GPU_BACKENDS else None
    file = target.file if target else _cpu_file(codebook, name)
    file.make_folder()
    log.info("Building the %s back end. This is done once.", name)
    parts = _compile(target, fp16) if target else {}
    backend = GpuBackend(target, parts) if target else open_backend(codebook, name)[1]
    (_check_fp16 if fp16 else _check)(backend, codebook)
    file.save(parts)
    return name


def _check(backend: Backend, codebook: Codebook) -> None:
    with closing(backend):
        check_backend(backend, codebook.scheme)
    log.info("It agrees with the reference on %d check frames.", CHECK_FRAMES)


def _check_fp16(backend: Backend, codebook: Codebook) -> None:
    with closing(backend):
        loss = check_fp16(backend, codebook)
    count = len(validation_frames(codebook))
    log.info("FP16 loses %.4f of SGCS on %d validation frames.", round(loss, 4) + 0, count)


def _compile(target: Target, fp16: bool) -> dict[str, bytes]:
    parts = {CUBIN: compile_cubin(target.plan.source(), target.gpu.architecture)}
    if target.trt:
        log.info("TensorRT is timing its kernels, which can take minutes on a board.")
        plan, model = target.plan, target.codebook.encoder()
        largest = (plan.batch, 2, plan.scheme.rows, plan.scheme.antennas)
        free = None if plan.engine_batch else largest
        parts[ENGINE] = target.gpu.call(compile_engine, target.trt, model, free, fp16)
    return parts


def _cpu_file(codebook: Codebook, name: str) -> BuildFile:
    """Kernels keep their own code, so this file only records that it passed the check."""
    import numba

    from cbedge.runtime.backends.cpu.jit import BUILD_FOLDER

    return BuildFile(
        codebook, name, {"Numba": numba.__version__, "kernel source": BUILD_FOLDER.name}
    )
