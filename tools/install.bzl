"""Rules behind //:sccl and the installed libraries."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load(":cc.bzl", "sccl_binary")

def shared_library(name, exports, **kwargs):
    """A library with the soname `name`, all its dependencies inside, and the version script `exports`."""
    sccl_binary(
        name = name,
        additional_linker_inputs = [exports],
        linkopts = [
            "-Wl,--version-script=$(location %s)" % exports,
            "-Wl,-soname," + name,
            "-Wl,-z,defs",
            # dlclose must not unmap the code of the library's own threads.
            "-Wl,-z,nodelete",
            # Its calls to itself must not reach another library with the same names.
            "-Wl,-Bsymbolic-functions",
        ],
        linkshared = True,
        **kwargs
    )

def _sealed_archive_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    whole, as_needed = [], []
    for linker_input in ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list():
        for library in linker_input.libraries:
            archive = library.pic_static_library or library.static_library
            if not archive:
                fail("%s has no static library to put into %s" % (linker_input.owner, ctx.label))
            (whole if library.alwayslink else as_needed).append(archive)

    args = ctx.actions.args()
    args.add_all([toolchain.compiler_executable, toolchain.objcopy_executable, toolchain.ar_executable])
    args.add_all([ctx.attr.exports, ctx.outputs.out])
    args.add_all(["-Wl,--whole-archive"] + whole + ["-Wl,--no-whole-archive"])
    args.add_all(["-Wl,--start-group"] + as_needed + ["-Wl,--end-group"])
    ctx.actions.run(
        executable = ctx.file._seal,
        arguments = [args],
        inputs = depset(whole + as_needed, transitive = [toolchain.all_files]),
        outputs = [ctx.outputs.out],
        mnemonic = "SealArchive",
        use_default_shell_env = True,
    )

sealed_archive = rule(
    implementation = _sealed_archive_impl,
    doc = "A static library with all of a target's dependencies inside, and their symbols local.",
    attrs = {
        "exports": attr.string(mandatory = True, doc = "A wildcard for the symbols that stay global."),
        "library": attr.label(mandatory = True, providers = [CcInfo]),
        "out": attr.output(mandatory = True),
        "_seal": attr.label(default = ":seal_archive.sh", allow_single_file = True),
    },
    toolchains = use_cpp_toolchain(),
)

_LAUNCHER = """\
#!/bin/sh
binary=$(readlink -f "${{TEST_SRCDIR:-$0.runfiles}}/{path}")
cd "${{BUILD_WORKING_DIRECTORY:-.}}" && exec "$binary" "$@"
"""

def _run_in_cwd_impl(ctx):
    launcher = ctx.actions.declare_file(ctx.label.name + ".sh")
    path = "%s/%s" % (ctx.workspace_name, ctx.executable.binary.short_path)
    ctx.actions.write(launcher, _LAUNCHER.format(path = path), is_executable = True)
    return [DefaultInfo(executable = launcher, runfiles = ctx.attr.binary[DefaultInfo].default_runfiles)]

run_in_cwd = rule(
    implementation = _run_in_cwd_impl,
    doc = "Makes `bazel run` start a binary in the caller's folder, where relative paths make sense.",
    attrs = {"binary": attr.label(mandatory = True, executable = True, cfg = "target")},
    executable = True,
)
