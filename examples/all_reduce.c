/* Sums a vector over all ranks.
 *
 *   sccl run --ranks 4 -- ./all_reduce */
#include <sccl.h>
#include <stdio.h>
#include <stdlib.h>

static void Check(scclResult_t result) {
  if (result == scclSuccess) return;
  fprintf(stderr, "%s\n", scclGetLastError(NULL));
  exit(EXIT_FAILURE);
}

int main(void) {
  scclComm_t comm = NULL;
  int rank = 0;
  Check(scclCommInitFromEnv(&comm, SCCL_HOST));
  Check(scclCommUserRank(comm, &rank));

  float data[2] = {1, (float)rank};
  Check(scclAllReduce(data, data, 2, scclFloat32, scclSum, comm, NULL));
  if (rank == 0) printf("%g ranks, whose numbers add up to %g\n", data[0], data[1]);

  Check(scclCommDestroy(comm));
  return EXIT_SUCCESS;
}
