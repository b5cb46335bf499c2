/* axnorm over MPI: makes the sets of a call span the ranks of a communicator.
 *
 *   MPI_Comm comm = MPI_COMM_WORLD;
 *   axn_exec exec = {0};
 *   axn_exec_use_mpi(&exec, &comm);
 *   axn_forward(&op, &args, &exec);
 *
 * It is all in this header, compiled against the caller's MPI; libaxnorm links none. Valid as C99
 * and as C++.
 *
 * MPI is called only from the thread that calls axnorm, so MPI_THREAD_FUNNELED is enough if that
 * is the main thread. An MPI error ends the job, as usual, unless the communicator's handler is
 * MPI_ERRORS_RETURN: then the call returns AXN_COMM_FAILED.
 */
#ifndef AXNORM_MPI_H
#define AXNORM_MPI_H

#include <limits.h>
#include <mpi.h>

#include "axnorm.h"

/* An axn_exec.all_gather whose `comm` points to an MPI_Comm. */
static inline int32_t axn_mpi_all_gather(void* comm, const void* send, void* recv, size_t bytes) {
  if (bytes > (size_t)INT_MAX) return MPI_ERR_COUNT; /* MPI counts in int */
  return MPI_Allgather(send, (int)bytes, MPI_BYTE, recv, (int)bytes, MPI_BYTE, *(MPI_Comm*)comm);
}

/* Sets all_gather, comm and ranks, and leaves the other fields as they are. `*comm` is an
 * intracommunicator, and must outlive the calls that use `exec`. Returns an MPI error code; after
 * a failure, calls refuse `exec` rather than quietly use one rank's statistics. */
static inline int axn_exec_use_mpi(axn_exec* exec, MPI_Comm* comm) {
  int ranks = 0;
  const int error = MPI_Comm_size(*comm, &ranks);
  exec->all_gather = axn_mpi_all_gather;
  exec->comm = comm;
  exec->ranks = error == MPI_SUCCESS ? ranks : 0;
  return error;
}

#endif /* AXNORM_MPI_H */
