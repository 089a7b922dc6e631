// The uniform quantiser, as `UniformScheme.search`. blockIdx.x is the layer.

__device__ double low_and_step[2];

extern "C" __global__ void __launch_bounds__(THREADS)
search(const Latents* groups, Result* results) {
  if (blockIdx.x >= request.layers) return;
  const Latent& latent = run_of(groups, blockIdx.x);
  if (!is_finite(latent, results[blockIdx.y])) return;
  constexpr int HIGHEST = (1 << VALUE_BITS) - 1;
  for (int field = threadIdx.x; field < FIELDS; field += THREADS) {
    Key word = 0;
    for (int n = field * VALUES_PER_FIELD; n < (field + 1) * VALUES_PER_FIELD && n < LATENT; n++) {
      const double level = (latent[n] - low_and_step[0]) / low_and_step[1];
      word = word << VALUE_BITS | (level < 0 ? 0 : level < HIGHEST ? int(level) : HIGHEST);
    }
    results[blockIdx.y].fields[blockIdx.x][field] = word;
  }
}
