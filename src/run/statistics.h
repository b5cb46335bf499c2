// One tile's statistics: where they come from (moments, running or saved ones), the scales that the
// kernels apply, and the per-set outputs. Nothing here touches x.
#pragma once

#include "run/arena.h"
#include "run/job.h"

namespace axn {

class Statistics {
 public:
  Statistics(const Job& job, Arena& arena);

  // The schedule fills these with the tile's totals.
  Table moments() const { return moments_; }
  Table sums() const { return sums_; }

  Table stats() const { return stats_; }
  Rows scales() const { return scales_; }
  bool irregular() const { return irregular_; }

  // Whether the tile's moments must be measured, or its statistics are given.
  bool needs_moments(const Tile& tile);
  // Sets the forward scales. `measured` is needs_moments(), or true if they were measured anyway.
  void standardize(const Tile& tile, bool measured);
  // Sets the backward scales from sums().
  void set_slopes(const Tile& tile);
  // Writes every output that has one value per set.
  void publish(const Tile& tile);

 private:
  // Rows of `values_`.
  enum ValueRow { kFirst, kSecond, kSpare, kValueRows };

  void read(Operand operand, const Tile& tile, double* values) const;
  void write(Operand operand, const Tile& tile, double* values) const;
  bool read_saved(const Tile& tile);
  bool saved_is_exact(int64_t set) const;
  void update_running(const Tile& tile);
  void publish_mean_var(const Tile& tile);
  void fold_into_stream(const Tile& tile);

  const Job& job_;
  Table moments_, sums_, stats_, values_, stream_;
  Rows scales_;
  bool irregular_ = false;
};

// A set's moments as callers and other ranks hold them.
inline void load_moments(const axn_moments& from, Table to, int64_t set) {
  to[kCount][set] = static_cast<double>(from.count);
  to[kMean][set] = from.mean;
  to[kMeanLo][set] = from.mean_lo;
  to[kM2][set] = from.m2;
  to[kM2Lo][set] = 0;
}

inline axn_moments stored_moments(Table from, int64_t set) {
  return {static_cast<int64_t>(from[kCount][set]), from[kMean][set], from[kMeanLo][set],
          from[kM2][set] + from[kM2Lo][set]};
}

// What axn_mean_var and axn_finish report.
double mean_of(const axn_moments& moments);
double variance_of(const axn_moments& moments, double correction);

// Sets the first n entries of `rows` rows to 0, and the rest of their last vector.
inline void clear(Table table, int rows, int64_t n, int64_t lanes) {
  for (int row = 0; row < rows; ++row) std::fill_n(table[row], n + lanes - 1, 0.0);
}

}  // namespace axn
