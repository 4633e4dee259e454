exports_files([
    ".clang-tidy",
    "docs/fabric-files.md",
    "docs/matrix.md",
    "docs/sim.md",
])
