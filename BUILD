exports_files([
    ".clang-tidy",
    "docs/matrix.md",
])
