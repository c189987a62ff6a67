"""The rule behind //:gpu_bundle."""

load("//third_party/rules_hip:defs.bzl", "REQUIRES_GPU")

def gpu_bundle(name, programs, tests, examples):
    """Packs binaries into sccl-gpu.tar.gz, and checks the archive in NAME_test.

    Args:
      name: The target's name.
      programs: Go into bin/.
      tests: Go into tests/. `run test` runs each, with no argument.
      examples: Go into examples/. `run test` runs these too.
    """
    folders = {"bin": programs, "examples": examples, "tests": tests}
    run, pack = Label(":run"), Label(":pack.sh")
    native.genrule(
        name = name,
        testonly = True,
        srcs = [run] + programs + tests + examples,
        outs = ["sccl-gpu.tar.gz"],
        cmd = " ".join(["$(execpath %s) $(CC) $(STRIP) $@ $(execpath %s)" % (pack, run)] + [
            "%s $(execpath %s)" % (folder, binary)
            for folder, binaries in folders.items()
            for binary in binaries
        ]),
        target_compatible_with = REQUIRES_GPU,
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
        tools = [pack],
    )
    native.sh_test(
        name = name + "_test",
        size = "small",
        srcs = [Label(":bundle_test.sh")],
        args = ["$(rootpath %s)" % name] + [
            folder + "/" + native.package_relative_label(binary).name
            for folder, binaries in folders.items()
            for binary in binaries
        ],
        data = [name],
    )
