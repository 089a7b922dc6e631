// Method cnn: CNN1.

struct alignas(ALIGNMENT) Features { float at[2][TAPS][ANTENNAS]; };

__device__ float conv_weight[2][2][3][3];
__device__ float conv_bias[2];

extern "C" __global__ void __launch_bounds__(THREADS)
encoder(const Planes* planes, Features* features) {
  const int item = blockIdx.x * THREADS + threadIdx.x;
  const int out = item / (TAPS * ANTENNAS), tap = item / ANTENNAS % TAPS, angle = item % ANTENNAS;
  if (out >= 2) return;
  float sum = conv_bias[out];
#pragma unroll
  for (int n = 0; n < 2 * 3 * 3; n++) {
    const int in = n / 9, i = n / 3 % 3, j = n % 3, t = tap + i - 1, a = angle + j - 1;
    if (t >= 0 && t < TAPS && a >= 0 && a < ANTENNAS)
      sum += conv_weight[out][in][i][j] * (0.5f + 0.5f * planes[blockIdx.y].at[in][t][a]);
  }
  features[blockIdx.y].at[out][tap][angle] = sum > 0 ? sum : LEAKY_SLOPE * sum;
}
