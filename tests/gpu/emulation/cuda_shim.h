// The part of CUDA C++ that the kernels use, for g++. scheduler.cpp has the threads.

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() wait_at_barrier(__LINE__)

struct dim3 { unsigned x, y; };
struct alignas(8) float2 { float x, y; };

extern "C" {
extern dim3 threadIdx, blockIdx, gridDim;
void wait_at_barrier(int line);
unsigned long long exchange_in_warp(unsigned long long bits, unsigned lane);
}

#define INTRINSIC static inline __attribute__((always_inline))

template <class T>
INTRINSIC T __shfl_sync(unsigned mask, T value, int lane) {
  if (mask != 0xffffffff) __builtin_trap();
  union { unsigned long long bits; T value; } word = {0};
  word.value = value;
  word.bits = exchange_in_warp(word.bits, lane);
  return word.value;
}

template <class T>
INTRINSIC T __shfl_xor_sync(unsigned mask, T value, int step) {
  return __shfl_sync(mask, value, threadIdx.x ^ step);
}

// Threads give way only at a barrier or a shuffle, so plain code is atomic.
INTRINSIC void __threadfence() {}

INTRINSIC unsigned atomicInc(unsigned* place, unsigned last) {
  const unsigned old = *place;
  *place = old >= last ? 0 : old + 1;
  return old;
}

INTRINSIC void atomicAdd(int* place, int value) { *place += value; }
INTRINSIC void atomicMin(unsigned long long* place, unsigned long long value) {
  if (value < *place) *place = value;
}

INTRINSIC unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
INTRINSIC float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
INTRINSIC float fmaxf(float a, float b) { return b > a || a != a ? b : a; }
INTRINSIC float fabsf(float value) { return __builtin_fabsf(value); }
INTRINSIC float sqrtf(float value) { return __builtin_sqrtf(value); }
INTRINSIC float rsqrtf(float value) { return 1 / sqrtf(value); }
