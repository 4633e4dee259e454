exports_files(glob(["*_v1.*"]))
