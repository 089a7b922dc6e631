#!/usr/bin/env bash
# Holds the GPU path to the real PyCUDA and TensorRT packages, with no GPU.
# It needs x86-64 Linux, nvcc, and Python 3.10 or 3.11, the last that TensorRT 8.6 supports.
# The first run compiles PyCUDA and fills about 300 MB in build/bindings.
set -euo pipefail
cd "$(dirname "$0")/../../.."
python=${PYTHON:-$PWD/.venv/bin/python}
root=$PWD/build/bindings
mkdir -p "$root"

# install FOLDER REQUIREMENT...
install() {
    [[ -d $root/$1 ]] ||
        "$python" -m pip install -q --no-deps --no-build-isolation --target "$root/$1" "${@:2}"
}

for package in tensorrt-bindings==8.6.1 tensorrt-cu12-bindings==10.3.0 \
    tensorrt-cu13-bindings==10.16.1.11 tensorrt-cu13-bindings==11.4.0.106; do
    echo "== $package"
    folder=tensorrt-${package#*==}
    install "$folder" "$package"
    # The real libraries need a GPU. Empty ones let the bindings import.
    bindings=$root/$folder/tensorrt_bindings/tensorrt.so
    for library in $(readelf -d "$bindings" | grep -o 'libnv[a-z_]*\.so\.[0-9]*'); do
        nm -Du "$bindings" |
            awk '$1 == "U" && $2 !~ /@|^_?Py|^dl|^pthread/ {print "void *" $2 "() { return 0; }"}' |
            gcc -shared -fPIC -xc - -o "$root/$folder/$library"
    done
    LD_LIBRARY_PATH=$root/$folder PYTHONPATH=$root/$folder "$python" -m pytest -q \
        tests/gpu/bindings/tensorrt_calls.py
done

echo "== TensorRT-RTX"
install rtx tensorrt-rtx-cu13-{libs,bindings}==1.7.1.116
PYTHONPATH=$root/rtx "$python" -m pytest -q tests/gpu/bindings/tensorrt_rtx.py

echo "== PyCUDA 2026.1"
if [[ ! -d $root/pycuda ]]; then
    "$python" -m pip download -q --no-deps --no-build-isolation -d "$root" pycuda==2026.1
    tar -xf "$root/pycuda-2026.1.tar.gz" -C "$root"
    gcc -shared -xc /dev/null -o "$root/libcuda.so"
    printf '%s\n' "CUDA_ENABLE_CURAND = False" "CUDADRV_LIB_DIR = ['$root']" \
        "CXXFLAGS = ['-O0', '-g0']" >"$root/pycuda-2026.1/siteconf.py"
    PATH=/usr/local/cuda/bin:$PATH install pycuda "$root/pycuda-2026.1"
fi
PYTHONPATH=$root/pycuda "$python" -m pytest -q -p tests.gpu.bindings.real_pycuda \
    tests/gpu/bindings/pycuda_shutdown.py tests/gpu/test_emulated.py tests/runtime/backends/gpu \
    -k "not reverse and not nvcc_compiles"
