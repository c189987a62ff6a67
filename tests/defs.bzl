"""Tests that run jobs of several ranks through the public API."""

load("//tools:cc.bzl", "sccl_test")

def job_test(name, deps = [], more_srcs = [], sanitized_args = [], **kwargs):
    """A test of NAME.cc and `more_srcs`. `sanitized_args` are flags that shorten it under a sanitizer."""
    sccl_test(
        name = name,
        size = "medium",
        srcs = [name + ".cc"] + more_srcs,
        args = select({
            "//tools:is_sanitized": sanitized_args,
            "//conditions:default": [],
        }),
        gtest_main = False,
        visibility = ["//:__pkg__"],  # For the GPU bundle.
        deps = deps + ["//tests/support:job"],
        **kwargs
    )

def rerun_test(name, test, args, **kwargs):
    """Runs a job_test again with other flags."""
    native.sh_test(name = name, size = "medium", srcs = [test], args = args, **kwargs)
