/* One thread drives two ranks. */
#include <sccl.h>
#include <stdio.h>

int main(void) {
  const int devices[2] = {SCCL_HOST, SCCL_HOST};
  int values[2] = {20, 22};
  scclComm_t comms[2];
  if (scclCommInitAll(comms, 2, devices) != scclSuccess) return 1;

  scclGroupStart();
  for (int r = 0; r < 2; ++r) {
    scclAllReduce(&values[r], &values[r], 1, scclInt, scclSum, comms[r], NULL);
  }
  if (scclGroupEnd() != scclSuccess) return 1;
  printf("both ranks have %d and %d\n", values[0], values[1]);

  for (int r = 0; r < 2; ++r) scclCommDestroy(comms[r]);
  return 0;
}
