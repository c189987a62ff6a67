"""A header that GCC parses once for all the sources that are given it with -include."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _precompiled_header_impl(ctx):
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    source = ctx.actions.declare_file(ctx.label.name + ".cc")
    for file in (header, source):
        ctx.actions.write(file, "".join(["#include <%s>\n" % name for name in ctx.attr.headers]))

    # Compiled like a source, so that it has the flags of those that use it.
    toolchain = find_cpp_toolchain(ctx)
    context, outputs = cc_common.compile(
        name = ctx.label.name,
        actions = ctx.actions,
        cc_toolchain = toolchain,
        feature_configuration = cc_common.configure_features(
            ctx = ctx,
            cc_toolchain = toolchain,
            requested_features = ctx.features,
        ),
        srcs = [source],
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
        user_compile_flags = ctx.attr.flags + ["-x", "c++-header"],
    )
    image = ctx.actions.declare_file(header.basename + ".gch")
    ctx.actions.symlink(output = image, target_file = (outputs.pic_objects + outputs.objects)[0])
    own = cc_common.create_compilation_context(headers = depset([header, image]))
    return [CcInfo(compilation_context = cc_common.merge_compilation_contexts(compilation_contexts = [own, context]))]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    doc = "Makes NAME.h, which includes `headers`, and beside it the image that GCC looks for.",
    attrs = {
        "deps": attr.label_list(providers = [CcInfo], doc = "They are not linked."),
        "flags": attr.string_list(),
        "headers": attr.string_list(),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
