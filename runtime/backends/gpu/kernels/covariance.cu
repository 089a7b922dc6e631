// Method gain, at any payload: subcarriers at unit power, and their covariance R.
//
// R is packed as Re R + Im R. It is not divided by the number of subcarriers, which would change
// no index.

// Matrix columns that a thread takes at once.
constexpr int WIDTH = ANTENNAS % 4 ? 1 : 4;
using Columns = Pack<float, WIDTH>;

struct alignas(Columns) Covariance {
  float at[ANTENNAS][ANTENNAS];
};

__device__ float subcarrier_powers[BATCH][SUBCARRIERS];

__device__ Columns columns_at(const float& head) { return reinterpret_cast<const Columns&>(head); }

extern "C" __global__ void __launch_bounds__(THREADS)
front_end(const Frame* frames, Planes* planes, Result* results) {
  const auto& h = frames[blockIdx.y].at;
  auto& x = planes[blockIdx.y].at;
  auto& powers = subcarrier_powers[blockIdx.y];

  const int row = (blockIdx.x * THREADS + threadIdx.x) / ROW_LANES, lane = threadIdx.x % ROW_LANES;
  float power = 0;
  if (row < SUBCARRIERS)
    for (int a = lane; a < ANTENNAS; a += ROW_LANES) power += power_of(h[row][a]);
  power = across_lanes<Sum, ROW_LANES>(power);
  if (row < SUBCARRIERS) {
    const float scale = rsqrtf(power);
    for (int a = lane; a < ANTENNAS; a += ROW_LANES) {
      const float2 value = h[row][a];
      x[0][row][a] = scale * value.x;
      x[1][row][a] = scale * value.y;
    }
    if (lane == 0) powers[row] = power <= HIGHEST_POWER ? power : 2 * HIGHEST_POWER;  // NaN too
  }
  if (!is_last_block()) return;

  // Only now is the strongest subcarrier known, and with it which ones are empty.
  float peak = 0;
  for (int f = threadIdx.x; f < SUBCARRIERS; f += THREADS) peak = fmaxf(peak, powers[f]);
  peak = across_block<Most>(peak);
  if (threadIdx.x == 0) results[blockIdx.y].best = first_result(peak);
  for (int f = threadIdx.x; f < SUBCARRIERS; f += THREADS)
    if (powers[f] <= EMPTY_SUBCARRIER * peak)
      for (int a = 0; a < ANTENNAS; a++) x[0][f][a] = x[1][f][a] = 0;
}

// With x = a + jb, it is (a - b)^T a + (a + b)^T b over subcarriers `first` to `end` - 1.
__device__ void covariance(const Planes& planes, int first, int end, Covariance& packed,
                           bool add = false) {
  const auto& x = planes.at;
  for (int item = threadIdx.x * WIDTH; item < ANTENNAS * ANTENNAS; item += THREADS * WIDTH) {
    const int i = item / ANTENNAS, j = item % ANTENNAS;
    Columns sum = add ? columns_at(packed.at[i][j]) : Columns{};
#pragma unroll 8
    for (int f = first; f < end; f++) {
      const float minus = x[0][f][i] - x[1][f][i], plus = x[0][f][i] + x[1][f][i];
      const Columns a = columns_at(x[0][f][j]), b = columns_at(x[1][f][j]);
      for (int n = 0; n < WIDTH; n++) sum.at[n] = sum.at[n] + minus * a.at[n] + plus * b.at[n];
    }
    reinterpret_cast<Columns&>(packed.at[i][j]) = sum;
  }
}
