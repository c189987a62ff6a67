/* One rank of a job whose size is the argument: all-reduces through the installed library. */
#include <sccl.h>
#include <stdio.h>
#include <stdlib.h>

static void Check(scclResult_t result) {
  if (result == scclSuccess) return;
  fprintf(stderr, "%s: %s\n", scclGetErrorString(result), scclGetLastError(NULL));
  exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
  if (argc != 2) return EXIT_FAILURE;
  const long ranks = strtol(argv[1], NULL, 10);

  scclComm_t comm = NULL;
  int rank = 0;
  Check(scclCommInitFromEnv(&comm, SCCL_HOST));
  Check(scclCommUserRank(comm, &rank));
  int32_t sum = rank + 1;
  Check(scclAllReduce(&sum, &sum, 1, scclInt32, scclSum, comm, NULL));
  Check(scclCommDestroy(comm));

  printf("rank %d of %ld: the sum is %d\n", rank, ranks, sum);
  return sum == ranks * (ranks + 1) / 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
