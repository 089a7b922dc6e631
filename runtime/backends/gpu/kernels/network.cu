// What an imported network's engine reads and writes. A run is one layer of one frame.
//
// The engine takes GROUP runs at once, with no gaps between them. `inputs(source, groups, results)`
// fills them and starts the result, and `search` then has one block for each run.

constexpr int INPUT_VALUES = 2 * INPUT_ROWS * ANTENNAS;

using Input = float[2][INPUT_ROWS][ANTENNAS];
using Latent = float[LATENT];
struct alignas(ALIGNMENT) Inputs { Input at[GROUP]; };
struct alignas(ALIGNMENT) Latents { Latent at[GROUP]; };

template <class Group>
__device__ auto& run_of(Group* groups, int layer) {
  const int run = blockIdx.y * request.layers + layer;
  return groups[run / GROUP].at[run % GROUP];
}

// If not, it marks the frame. The whole block must call it.
__device__ bool is_finite(const Latent& latent, Result& result) {
  int faults = 0;
  for (int n = threadIdx.x; n < LATENT; n += THREADS) faults |= !(fabsf(latent[n]) <= 3.4e38f);
  faults = across_block<Most>(faults);
  if (faults && threadIdx.x == 0) result.best = OUT_OF_RANGE;
  return !faults;
}
