{
  global: sccl*;
  local: *;
};
