"""Parts of a codebook in the formats of other tools, chosen by the output's suffix."""

from cbedge.runtime.codebook import Codebook
from cbedge.runtime.feedback.containers import checked_suffix, save_tables
from cbedge.runtime.support.files import PathLike, check_output, write_whole


def export_codebook(source: PathLike, output: PathLike, subcarriers: int | None = None) -> None:
    """Write the UE's encoder to .onnx, or the BS's compact tables to .mat or .npz."""
    suffix = checked_suffix(output, (".onnx", ".mat", ".npz"))
    check_output(output, source)
    codebook = Codebook.load(source).on_grid(subcarriers)
    if suffix == ".onnx":
        with write_whole(output) as file:
            file.write(codebook.encoder())
    else:
        tables = {"kind": codebook.scheme.kind, **codebook.scheme.decoder_tables()}
        save_tables(output, tables, codebook.fingerprint)
