exports_files([
    ".clang-tidy",
    "docs/doctor.md",
    "docs/fabric-files.md",
    "docs/matrix.md",
    "docs/sim.md",
])
