// Method gain, with a long payload: a first beam, then one term per stage.
//
// This is schemes/refine.py, with one change. A path's sum x is held only as its products with
// the shapes, which a table updates, so the stages never touch the antennas. One block runs them
// all, so that the number of launches does not grow with the payload.
//
// `search` is launched once for each layer, and its blockIdx.y counts each frame's candidates.
// Past the first layer, all is seen with that layer's carrier taken off.

struct alignas(ALIGNMENT) Features { Covariance at[SUBBANDS]; };

constexpr int HALF_BAND = (SUBBANDS + 1) / 2;

// Each table is the first layer's, and then the later ones' if there are any.
constexpr int SETS = RANK > 1 ? 2 : 1;
__device__ float2 beams[SETS][ANTENNAS][CODEWORDS];
__device__ float2 carriers[SETS][CODEWORDS][ANTENNAS];
// "v on shapes" is sum_a v[a] * conj(shapes[j][a]), for each j.
__device__ float2 on_shapes[SETS][ANTENNAS][SHAPES];
__device__ float2 beams_on_shapes[SETS][CODEWORDS][SHAPES];
__device__ float2 shapes_on_shapes[SETS][SHAPES][SHAPES];
__device__ float amplitudes[SETS][STAGES][DELAYS][SHAPES];
__device__ short standings[SETS][STAGES][DELAYS][SHAPES];
__device__ float2 ramps[SETS][STAGES][DELAYS][SUBBANDS];
// Ramp 2m is phase * turns[m], and 2m + 1 is phase * conj(turns[m]). In the upper half of the
// band they change places.
__device__ float2 phases[SETS][STAGES];
__device__ Pack<float2, HALF_BAND> turns[SETS][STAGES][DELAYS / 2];
__device__ int used_pairs[SETS][STAGES];
__device__ int full_widths[FIELDS];

// How a path's x fits one subband's direction e.
struct alignas(16) Fit {
  float2 inner;   // x^H e
  float power;    // |x|^2
  float inverse;  // of that, or of LEAST_POWER
};

__device__ Fit fit_of(float2 inner, float power) {
  return {inner, power, 1 / fmaxf(power, LEAST_POWER)};
}

struct Path {
  Fit fits[SUBBANDS];
  float2 x_on_shapes[SUBBANDS][SHAPES];
  int start;

  __device__ float gain() const {
    float sum = 0;
    for (const Fit& fit : fits) sum += power_of(fit.inner) * fit.inverse;
    return sum;
  }

  __device__ float mean_power() const {
    float sum = 0;
    for (const Fit& fit : fits) sum += fmaxf(fit.power, LEAST_POWER);
    return sum / SUBBANDS;
  }
};

struct Choice { int parent, word; };

struct Term {
  int d, shape;
  float2 weight;

  __device__ Term(int set, int stage, int word) : d(word / 4 / SHAPES), shape(word / 4 % SHAPES) {
    const float amplitude = amplitudes[set][stage][d][shape] * (word & 2 ? -1 : 1);
    weight = word & 1 ? float2{0, amplitude} : float2{amplitude, 0};
  }
};

struct Search {
  int layer;
  int words[FIELDS];
  float2 aim[RANK][SUBBANDS][ANTENNAS];  // e, outside the earlier layers, and then those
  Key first_beams[CODEWORDS];
  float2 aim_on_shapes[STARTS][RANK][SUBBANDS][SHAPES];
  Path paths[2][PATHS];  // before and after a stage, by turns
  Choice choices[STAGES][PATHS];

  __device__ int earlier() const { return RANK > 1 ? layer : 0; }
  __device__ int set() const { return earlier() > 0; }

  // beams[k]^H v
  __device__ float2 on_beam(const float2 (&v)[ANTENNAS], int k) const {
    const auto& table = beams[set()];
    float2 sum = {};
#pragma unroll 16
    for (int a = 0; a < ANTENNAS; a++) sum = multiply_add(v[a], conjugate(table[a][k]), sum);
    return sum;
  }

  __device__ void begin(int (&starts)[STARTS]) {
    const int set = this->set(), earlier = this->earlier();
    Key taken = 0;
#pragma unroll
    for (int s = 0; s < STARTS; s++) {
      Key next = NO_CANDIDATE;
      for (int k = threadIdx.x; k < CODEWORDS; k += THREADS)
        if (first_beams[k] > taken) next = Least()(next, first_beams[k]);
      taken = across_block<Least>(next);
      starts[s] = index_of(taken);
    }
    for (int item = threadIdx.x; item < (1 + earlier) * SUBBANDS * SHAPES; item += THREADS) {
      const int n = item / (SUBBANDS * SHAPES), t = item / SHAPES % SUBBANDS, j = item % SHAPES;
      float2 sums[STARTS] = {};
#pragma unroll 8
      for (int a = 0; a < ANTENNAS; a++) {
        const float2 product = aim[n][t][a] * on_shapes[set][a][j];
#pragma unroll
        for (int s = 0; s < STARTS; s++)
          sums[s] = multiply_add(product, conjugate(carriers[set][starts[s]][a]), sums[s]);
      }
#pragma unroll
      for (int s = 0; s < STARTS; s++) aim_on_shapes[s][n][t][j] = sums[s];
    }
    __syncthreads();
    // A warp has one subband of one start, and takes the earlier layers out of its first beam.
    for (int item = threadIdx.x / WARP; item < STARTS * SUBBANDS; item += WARPS) {
      const int s = item / SUBBANDS, t = item % SUBBANDS, lane = threadIdx.x % WARP;
      auto& x = paths[0][s].x_on_shapes[t];
      float power = 1;
      for (int j = lane; j < SHAPES; j += WARP) x[j] = beams_on_shapes[set][starts[s]][j];
      for (int n = 1; n <= earlier; n++) {
        const float2 inner = conjugate(on_beam(aim[n][t], starts[s]));
        power -= power_of(inner);
        for (int j = lane; j < SHAPES; j += WARP) x[j] = x[j] - inner * aim_on_shapes[s][n][t][j];
      }
      if (lane == 0) paths[0][s].fits[t] = fit_of(on_beam(aim[0][t], starts[s]), power);
      if (lane == 0 && t == 0) paths[0][s].start = s;
    }
  }

  // The share of shape j's power that lies outside the earlier layers.
  __device__ float free_share(int start, int t, int j) const {
    float share = 1;
    for (int n = 1; n <= earlier(); n++) share -= power_of(aim_on_shapes[start][n][t][j]);
    return share;
  }

  // The word with shape j that promises to raise this path's gain most, as a gain_key.
  __device__ Key best_word(int stage, int width, const Path& path, int j) const {
    const int set = this->set(), reach = (1 << width) / 4;
    const bool narrowed = width < full_widths[1 + stage];
    const float2 phase = phases[set][stage];
    float curvature = 0;
    auto residual = [&](int t) {
      const Fit fit = path.fits[t];
      const float2 c = fit.inverse * fit.inner, e = aim_on_shapes[path.start][0][t][j];
      curvature += power_of(c) * free_share(path.start, t, j) - power_of(e) * fit.inverse;
      return conjugate(c * phase) * (e - c * path.x_on_shapes[t][j]);
    };
    // Folding the band, and taking the delays in pairs, leaves a quarter of the products.
    float2 even[HALF_BAND], odd[HALF_BAND];
#pragma unroll 16
    for (int t = 0; t < HALF_BAND; t++) {
      const float2 low = residual(t);
      const float2 high = t < SUBBANDS / 2 ? residual(SUBBANDS - 1 - t) : float2{};
      even[t] = low + high;
      odd[t] = low - high;
    }

    float best_rise = 0;
    int best = 0;
    auto consider = [&](int d, float2 slope) {
      if (narrowed && standings[set][stage][d][j] >= reach) return;
      const float amplitude = amplitudes[set][stage][d][j], x = fabsf(slope.x), y = fabsf(slope.y);
      const float rise = amplitude * (2 * fmaxf(x, y) - amplitude * curvature);
      const int quarter_turns = x >= y ? (slope.x < 0 ? 2 : 0) : (slope.y < 0 ? 3 : 1);
      if (rise > best_rise) best_rise = rise, best = 4 * (d * SHAPES + j) + quarter_turns;
    };
#pragma unroll 2
    for (int m = 0; m < used_pairs[set][stage]; m++) {
      const auto turn = turns[set][stage][m];
      float2 cosine = {}, sine = {};
#pragma unroll 16
      for (int t = 0; t < HALF_BAND; t++) {
        cosine = cosine + turn.at[t].x * even[t];
        sine = sine + turn.at[t].y * odd[t];
      }
      consider(2 * m, {cosine.x + sine.y, cosine.y - sine.x});
      consider(2 * m + 1, {cosine.x - sine.y, cosine.y + sine.x});
    }
    return gain_key(best_rise, best);
  }

  // Each path offers its best word from each group of shapes, and the best offers are chosen.
  __device__ void choose(int stage, int width, const Path (&before)[PATHS]) {
    static_assert(PATHS * GROUPS <= THREADS);
    __shared__ Key offers[THREADS], promises[THREADS];
    const int offer = threadIdx.x, path_count = stage ? PATHS : STARTS;
    const bool has_offer = offer < path_count * GROUPS;
    offers[offer] = NO_CANDIDATE;
    __syncthreads();  // which also waits for `before`
    for (int item = threadIdx.x; item < path_count * SHAPES; item += THREADS) {
      const int p = item / SHAPES, j = item % SHAPES;
      atomicMin(&offers[p * GROUPS + j % GROUPS], best_word(stage, width, before[p], j));
    }
    __syncthreads();
    if (has_offer) {
      // A term also lengthens x, by which the rise is divided.
      const Path& path = before[offer / GROUPS];
      const float square = power_of(Term(set(), stage, index_of(offers[offer])).weight);
      const float growth = 1 + DAMPING * square / path.mean_power();
      promises[offer] = gain_key(path.gain() + gain_of(offers[offer]) / growth, offer);
    }
    __syncthreads();
    if (!has_offer) return;
    const int rank = rank_among(promises, path_count * GROUPS, offer);
    if (rank < PATHS) choices[stage][rank] = {offer / GROUPS, index_of(offers[offer])};
  }

  // Adds the chosen terms: in subband t, x gains weight * ramps[d][t] * shapes[shape].
  __device__ void extend(int stage, const Path (&before)[PATHS], Path (&after)[PATHS]) {
    const int set = this->set();
    for (int item = threadIdx.x; item < PATHS * SUBBANDS; item += THREADS) {
      const int p = item / SUBBANDS, t = item % SUBBANDS;
      const Term term(set, stage, choices[stage][p].word);
      const Path& parent = before[choices[stage][p].parent];
      const float2 c = conjugate(term.weight * ramps[set][stage][term.d][t]);
      const float2 inner = c * aim_on_shapes[parent.start][0][t][term.shape];
      const float power = 2 * (c * parent.x_on_shapes[t][term.shape]).x +
                          power_of(c) * free_share(parent.start, t, term.shape);
      after[p].fits[t] = fit_of(parent.fits[t].inner + inner, parent.fits[t].power + power);
      if (t == 0) after[p].start = parent.start;
    }
    for (int item = threadIdx.x; item < PATHS * SHAPES; item += THREADS) {
      const int p = item / SHAPES, j = item % SHAPES;
      const Term term(set, stage, choices[stage][p].word);
      const Path& parent = before[choices[stage][p].parent];
      const float2 step = term.weight * shapes_on_shapes[set][term.shape][j];
      float2 x[SUBBANDS];  // all the loads come before any store, so that they overlap
#pragma unroll 32
      for (int t = 0; t < SUBBANDS; t++)
        x[t] = multiply_add(step, ramps[set][stage][term.d][t], parent.x_on_shapes[t][j]);
      for (int n = 1; n <= earlier(); n++) {
        const auto& w = aim_on_shapes[parent.start][n];
#pragma unroll 32
        for (int t = 0; t < SUBBANDS; t++) {
          const float2 z = term.weight * ramps[set][stage][term.d][t];
          x[t] = x[t] - z * conjugate(w[t][term.shape]) * w[t][j];
        }
      }
#pragma unroll 32
      for (int t = 0; t < SUBBANDS; t++) after[p].x_on_shapes[t][j] = x[t];
    }
  }

  // For one warp: takes the first `count` earlier layers out of x, and returns what power is left.
  __device__ float take_out(int count, int t, float2 (&x)[ANTENNAS]) const {
    const int lane = threadIdx.x % WARP;
    for (int n = 1; n <= count; n++) {
      float2 inner = {};
      for (int a = lane; a < ANTENNAS; a += WARP)
        inner = multiply_add(conjugate(aim[n][t][a]), x[a], inner);
      inner = {across_lanes<Sum>(inner.x), across_lanes<Sum>(inner.y)};
      for (int a = lane; a < ANTENNAS; a += WARP) x[a] = x[a] - inner * aim[n][t][a];
    }
    float power = 0;
    for (int a = lane; a < ANTENNAS; a += WARP) power += power_of(x[a]);
    return across_lanes<Sum>(power);
  }

  // Adds the layer in `words` to the earlier ones, and aims at the next. A warp has a subband.
  __device__ void aim_next(const float2 (&e)[SUBBANDS][ANTENNAS], int very_first_beam) {
    const int set = this->set(), lane = threadIdx.x % WARP, k = words[0];
    for (int t = threadIdx.x / WARP; t < SUBBANDS; t += WARPS) {
      auto& x = aim[1 + layer][t];
      for (int a = lane; a < ANTENNAS; a += WARP) {
        float2 sum = beams[set][a][k] * conjugate(carriers[set][k][a]);
        for (int stage = 0; stage < STAGES; stage++) {
          const Term term(set, stage, words[1 + stage]);
          const float2 z = term.weight * ramps[set][stage][term.d][t];
          sum = multiply_add(z, conjugate(on_shapes[set][a][term.shape]), sum);
        }
        x[a] = set ? sum * carriers[set][k][a] : sum;
        aim[0][t][a] = e[t][a] * conjugate(carriers[0][very_first_beam][a]);
      }
      const float power = take_out(layer, t, x);
      for (int a = lane; a < ANTENNAS; a += WARP) x[a] = (power > 1e-6f ? rsqrtf(power) : 0) * x[a];
      take_out(1 + layer, t, aim[0][t]);
    }
  }
};

__device__ Search searches[BATCH];

extern "C" __global__ void __launch_bounds__(THREADS)
encoder(const Planes* planes, Features* features) {
  const int t = blockIdx.x;
  covariance(planes[blockIdx.y], edges[t], edges[t + 1], features[blockIdx.y].at[t]);
}

// Power iteration in one subband, from its strongest antenna.
extern "C" __global__ void __launch_bounds__(THREADS)
leading_directions(const Features* features, Result*) {
  __shared__ float2 e[ANTENNAS], product[ANTENNAS];
  const auto& packed = features[blockIdx.y].at[blockIdx.x].at;
  Key strongest = NO_CANDIDATE;
  for (int i = threadIdx.x; i < ANTENNAS; i += THREADS)
    strongest = Least()(strongest, gain_key(packed[i][i], i));
  const int first = index_of(across_block<Least>(strongest));
  for (int i = threadIdx.x; i < ANTENNAS; i += THREADS) e[i] = {i == first ? 1.f : 0.f, 0};

  for (int step = 0; step < POWER_STEPS; step++) {
    __syncthreads();
    float gain = 0;
    for (int i = threadIdx.x; i < ANTENNAS; i += THREADS) {
      float2 sum = {};
#pragma unroll 16
      for (int j = 0; j < ANTENNAS; j++)
        sum = multiply_add({packed[i][j] + packed[j][i], packed[i][j] - packed[j][i]}, e[j], sum);
      product[i] = 0.5f * sum;
      gain += (conjugate(e[i]) * product[i]).x;
    }
    const float scale = rsqrtf(fmaxf(across_block<Sum>(gain), 1e-30f));
    for (int i = threadIdx.x; i < ANTENNAS; i += THREADS) e[i] = scale * product[i];
  }
  Search& state = searches[blockIdx.y];
  for (int i = threadIdx.x; i < ANTENNAS; i += THREADS) state.aim[0][blockIdx.x][i] = e[i];
  if (threadIdx.x == 0 && blockIdx.x == 0) state.layer = 0;
}

// In its place for a UE with several antennas, each of which has had its turn in the encoder.
extern "C" __global__ void __launch_bounds__(THREADS)
eigenvectors(Features* features, Result* results) {
  Features* const antennas = features + blockIdx.y * request.rx;
  auto& sum = antennas[0].at[blockIdx.x];
  for (int item = threadIdx.x; item < ANTENNAS * ANTENNAS; item += THREADS) {
    const int i = item / ANTENNAS, j = item % ANTENNAS;
    for (int r = 1; r < request.rx; r++) sum.at[i][j] += antennas[r].at[blockIdx.x].at[i][j];
  }
  find_eigenvectors(sum);
  if (!is_last_block()) return;

  const bool in_range = weigh_subbands();
  for (int candidate = 0; candidate < request.candidates; candidate++) {
    const int job = blockIdx.y * request.candidates + candidate;
    for (int item = threadIdx.x; item < SUBBANDS * ANTENNAS; item += THREADS) {
      const int t = item / ANTENNAS, a = item % ANTENNAS;
      searches[job].aim[0][t][a] = directions[blockIdx.y][0][t][a];
    }
    if (threadIdx.x > 0) continue;
    searches[job].layer = 0;
    results[job].best = in_range ? NO_CANDIDATE : OUT_OF_RANGE;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
search(const Features*, Result* results) {
  Search& state = searches[blockIdx.y];
  const int layer = state.earlier();
  const auto& widths = request.widths[blockIdx.y % request.candidates][layer];
  if (!widths[0]) return;

  // Each lane has a first beam, and the warps share the subbands.
  const int k = (blockIdx.x * WARP + threadIdx.x % WARP) % CODEWORDS;
  float gain = 0;
  for (int t = threadIdx.x / WARP; t < SUBBANDS; t += WARPS)
    gain += power_of(state.on_beam(state.aim[0][t], k));
  gain = sum_across_warps(gain);
  if (threadIdx.x < WARP && threadIdx.x < CODEWORDS) state.first_beams[k] = gain_key(gain, k);
  if (!is_last_block()) return;

  int starts[STARTS], stages = 0;
  while (stages < STAGES && widths[1 + stages]) stages++;
  state.begin(starts);
  for (int stage = 0; stage < stages; stage++) {
    auto &before = state.paths[stage % 2], &after = state.paths[1 - stage % 2];
    state.choose(stage, widths[1 + stage], before);
    __syncthreads();
    state.extend(stage, before, after);
  }
  __syncthreads();

  const auto& last = state.paths[stages % 2];
  int path = threadIdx.x % (stages ? PATHS : STARTS);
  path = index_of(across_block<Least>(gain_key(last[path].gain(), path)));
  auto& fields = results[blockIdx.y].fields;
  if (threadIdx.x == 0) {
    for (int stage = STAGES - 1; stage >= 0; stage--) {
      const int word = state.words[1 + stage] = stage < stages ? state.choices[stage][path].word : 0;
      const int standing = standings[state.set()][stage][word / 4 / SHAPES][word / 4 % SHAPES];
      const bool narrowed = widths[1 + stage] < full_widths[1 + stage];
      fields[layer][1 + stage] = narrowed ? 4 * standing + word % 4 : word;
      if (stage < stages) path = state.choices[stage][path].parent;
    }
    fields[layer][0] = state.words[0] = starts[path];
  }
  if (RANK == 1 || layer + 1 == request.layers) return;

  __syncthreads();
  state.aim_next(directions[blockIdx.y / request.candidates][layer + 1], fields[0][0]);
  __syncthreads();
  if (threadIdx.x == 0) state.layer++;
}
