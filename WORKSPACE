workspace(name = "sccl")

load("//third_party:deps.bzl", "sccl_bazel_rules", "sccl_deps")

sccl_bazel_rules()

sccl_deps()

load("//tools:clang_tidy.bzl", "clang_tidy_repository")

clang_tidy_repository(name = "sccl_clang_tidy")
