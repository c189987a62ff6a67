{
  global: nccl*; pnccl*;
  local: *;
};
