// Cox's partial likelihood: src/objective/cox.rs, operation for operation. A thread owns a row, and rows ascend by time.
#include "portable.cuh"
#include "running_sums.cuh"

constexpr u32 THREADS = 256;
constexpr double MIN_LOG_HAZARD = -250.0;

struct Rows {
  const u32* positions;  // by row: its place among all rows
  const float* weights;  // negative if the row is censored
  const uint2* times;    // the first and the last row that have the same time
  double* log_hazards;
  u64* top;  // the largest margin, as an ordered key

  __device__ double hazard(u32 row) const { return fabs((double)weights[row]) * portable_exp(log_hazards[row]); }
  __device__ double event_weight(u32 row) const { return at_least(weights[row], 0.0f); }
};

// The series of `events`.
enum { FIRST, SECOND, LOSS };

// `top` starts as zero.
extern "C" __global__ void __launch_bounds__(THREADS) gather_margins(Rows rows, u32 count, const double* margins) {
  u64 top = 0;
  for (u32 row = thread_position(); row < count; row += gridDim.x * THREADS) {
    top = max(top, ordered_key(rows.log_hazards[row] = margins[rows.positions[row]]));
  }
  for (u32 distance = WARP / 2; distance > 0; distance /= 2) top = max(top, __shfl_down_sync(ALL_LANES, top, distance));
  if (lane_id() == 0) atomicMax(rows.top, top);
}

// The terms of `at_risk` start from the last row.
extern "C" __global__ void __launch_bounds__(THREADS) take_hazards(Rows rows, RunningSums at_risk) {
  const size_t row = thread_position();
  if (row >= at_risk.count) return;
  rows.log_hazards[row] = at_least(rows.log_hazards[row] - of_ordered_key(*rows.top), MIN_LOG_HAZARD);
  at_risk.term(0, at_risk.count - 1 - row) = rows.hazard(row);
}

extern "C" __global__ void __launch_bounds__(THREADS) weigh_events(Rows rows, RunningSums at_risk, RunningSums events) {
  const size_t row = thread_position();
  if (row >= events.count) return;
  const double risk = at_risk.through(0, events.count - 1 - rows.times[row].x), weight = rows.event_weight(row);
  events.term(FIRST, row) = weight / risk;
  events.term(SECOND, row) = weight / (risk * risk);
  events.term(LOSS, row) = weight * (portable_log(risk) - rows.log_hazards[row]);
}

extern "C" __global__ void read_loss(RunningSums events, double* out) { *out = events.through(LOSS, events.count - 1); }

extern "C" __global__ void __launch_bounds__(THREADS) take_gradients(Rows rows, RunningSums events, float2* gradients) {
  const size_t row = thread_position();
  if (row >= events.count) return;
  const double hazard = rows.hazard(row), pull = hazard * events.through(FIRST, rows.times[row].y);
  const double h = pull - hazard * hazard * events.through(SECOND, rows.times[row].y);
  gradients[rows.positions[row]] = make_float2(pull - rows.event_weight(row), at_least(h, 0.0));
}
