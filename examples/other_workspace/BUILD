[cc_binary(
    name = "echo_" + name,
    srcs = [name + ".cc"],
    copts = ["-std=c++20"],
    deps = ["@portcap"],
) for name in [
    "client",
    "server",
]]

cc_binary(
    name = "pipe",
    srcs = ["pipe.cc"],
    copts = ["-std=c++20"],
    deps = ["@portcap"],
)
