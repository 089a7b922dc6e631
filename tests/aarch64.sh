#!/usr/bin/env bash
# The cpu back end's tests on aarch64 with Python 3.10 and NumPy 1.26, as on JetPack 6, under qemu.
# Then a BS on this machine follows a tracker that ran there.
# It needs x86-64 Debian or Ubuntu, and micromamba. Its downloads are kept in build/aarch64.
# Usage: tests/aarch64.sh [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-$PWD/.venv/bin/python}
root=$PWD/build/aarch64
mkdir -p "$root/view/cbedge"

if [[ ! -d $root/qemu ]]; then
    (cd "$root" && apt-get download qemu-user-static && dpkg -x qemu-user-static*.deb qemu)
fi
if [[ ! -d $root/python ]]; then
    micromamba create -qy -p "$root/python" --platform linux-aarch64 -c conda-forge \
        python=3.10 libstdcxx libgomp sysroot_linux-aarch64=2.28
fi
if [[ ! -d $root/site ]]; then
    mapfile -t needed < <(sed -n '/^install_requires/,/^$/s/^ \+\([^ #]\)/\1/p' setup.cfg)
    "$python" -m pip install -q --no-compile --target "$root/site" --only-binary=:all: \
        --python-version 3.10 --platform=manylinux{2014,_2_26,_2_27,_2_28}_aarch64 \
        "${needed[@]}" numpy==1.26.4 pytest hypothesis exceptiongroup tomli
fi
for folder in runtime export codebooks benchmarks cli; do
    ln -sfn "$PWD/$folder" "$root/view/cbedge/$folder"
done

# An Orin's Cortex-A78AE has the instruction set of this older core, which qemu knows.
arm_python() {
    PYTHONPATH=$root/view:$root/site CBEDGE_CACHE=$root/cache \
        "$root/qemu/usr/bin/qemu-aarch64-static" -cpu cortex-a76 \
        -L "$root/python/aarch64-conda-linux-gnu/sysroot" "$root/python/bin/python3.10" "$@"
}
arm_python -c 'import numpy, platform; print(platform.machine(), numpy.__version__)'
arm_python -m pytest -q -p no:cacheprovider tests/runtime/backends/cpu "$@"
arm_python -m tests.in_step ue 2050 "$root/run.npz" reference
"$python" -m tests.in_step bs "$root/run.npz"
