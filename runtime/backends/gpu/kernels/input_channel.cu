// The input `channel`: the frame at unit norm.

extern "C" __global__ void __launch_bounds__(THREADS)
inputs(const Frame* frames, Inputs* groups, Result* results) {
  const auto& frame = frames[blockIdx.y].at;
  float energy = 0;
  for (int item = threadIdx.x; item < INPUT_ROWS * ANTENNAS; item += THREADS)
    energy += power_of(frame[item / ANTENNAS][item % ANTENNAS]);
  energy = across_block<Sum>(energy);
  if (threadIdx.x == 0) results[blockIdx.y].best = first_result(energy);
  const float scale = rsqrtf(energy);
  Input& input = run_of(groups, 0);
  for (int item = threadIdx.x; item < INPUT_ROWS * ANTENNAS; item += THREADS) {
    const int row = item / ANTENNAS, antenna = item % ANTENNAS;
    input[0][row][antenna] = scale * frame[row][antenna].x;
    input[1][row][antenna] = scale * frame[row][antenna].y;
  }
}
