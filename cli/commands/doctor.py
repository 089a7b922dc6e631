"""cbedge doctor"""

from dataclasses import asdict

import click

from cbedge.cli.figures import json_option, show


@click.command("doctor", epilog="Example: cbedge doctor")
@json_option
def command(as_json: bool) -> None:
    """Check the board, CUDA, TensorRT and PyCUDA, and say how to mend each gap.

    On a Jetson it fails if a GPU back end cannot be built.
    """
    from cbedge.export.doctor import examine
    from cbedge.runtime.backends import GPU_BACKENDS
    from cbedge.runtime.backends.gpu.board import is_jetson

    findings = examine()
    stopped = {name for finding in findings for name in finding.stops}
    ready = [name for name in (*GPU_BACKENDS, "cpu") if name not in stopped]
    lines = []
    for finding in findings:
        lines.append(f"{finding.subject:<11}{finding.found}")
        if finding.remedy:
            lines.append(f"{'':<11}Run: {finding.remedy}")
    lines.append(f"{'Back ends':<11}{', '.join(ready)}")
    figures = {"findings": [asdict(finding) for finding in findings], "backends": ready}
    show(figures, "\n".join(lines), as_json)
    if stopped and is_jetson():
        names = " or ".join(name for name in GPU_BACKENDS if name in stopped)
        raise click.ClickException(f"This Jetson cannot run {names}. Use the commands above.")
