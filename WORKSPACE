workspace(name = "sccl")

load("//third_party:deps.bzl", "sccl_bazel_rules", "sccl_deps")

sccl_bazel_rules()

sccl_deps()
