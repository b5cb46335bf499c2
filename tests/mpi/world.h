// The ranks of a test run, and checks whose failures are counted over all of them.
#ifndef AXNORM_TESTS_MPI_WORLD_H
#define AXNORM_TESTS_MPI_WORLD_H

#include <cstdio>
#include <string>

#include "axnorm_mpi.h"

class World {
 public:
  World() {
    int granted = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &ranks_);
  }

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  axn_exec exec() {
    axn_exec exec{};
    exec.threads = 1 + rank_ % 2;  // Ranks need not agree on this.
    axn_exec_use_mpi(&exec, &comm_);
    return exec;
  }

  // Names the case that later failures belong to.
  void begin_case(const std::string& name) {
    case_ = name;
    ++cases_;
  }

  // A failure does not stop this rank, which the others would then wait for.
  void expect(bool holds, const std::string& complaint) {
    if (holds) return;
    ++failures_;
    std::fprintf(stderr, "rank %d, %s: %s\n", rank_, case_.c_str(), complaint.c_str());
  }

  void expect_status(axn_status got, axn_status want) {
    expect(got == want, "status " + std::to_string(got) + " in place of " + std::to_string(want) +
                            "; the latest error is: " + axn_last_error());
  }

  // Ends MPI and returns the exit code.
  int finish() {
    MPI_Allreduce(MPI_IN_PLACE, &failures_, 1, MPI_INT, MPI_SUM, comm_);
    if (rank_ == 0) std::printf("%d cases on %d ranks: %d failures\n", cases_, ranks_, failures_);
    MPI_Finalize();
    return failures_ == 0 ? 0 : 1;
  }

 private:
  MPI_Comm comm_ = MPI_COMM_WORLD;
  int rank_ = 0;
  int ranks_ = 0;
  std::string case_;
  int cases_ = 0;
  int failures_ = 0;
};

#endif  // AXNORM_TESTS_MPI_WORLD_H
