/* Without versions, so that each satisfies an import of any version. */
{
  global:
    ibv_*; _ibv_*; verbs_open_device;
    dlsym; dlvsym; exit;
    open; open64; openat; openat64; __open_2; __open64_2; __openat_2; __openat64_2;
    fopen; fopen64; opendir; scandir; scandir64; glob; glob64; chdir;
    access; faccessat; euidaccess; eaccess;
    stat; stat64; lstat; lstat64; fstatat; fstatat64; statx;
    __xstat; __xstat64; __lxstat; __lxstat64;
    readlink; readlinkat; realpath; __realpath_chk; getxattr; lgetxattr; listxattr; llistxattr;
    fstat; fstat64; __fxstat; __fxstat64;
    write; writev; close; dup; dup2; dup3; fcntl; fcntl64;
    socket; setsockopt; bind; connect; sendto; sendmsg; sendmmsg;
    accept; accept4; recvfrom; __recvfrom_chk; recvmsg; recvmmsg; getsockname; getpeername;
    mmap; mmap64; munmap; mremap; mprotect; free; realloc; mlockall;
    getrlimit; getrlimit64; setrlimit; setrlimit64;
    ioctl; getifaddrs; if_nameindex; if_nametoindex; if_indextoname;
    uname; gethostname; __gethostname_chk;
    getaddrinfo; gethostbyname; gethostbyname2; gethostbyname_r;
    portcap_sim_is_preloaded; __asan_default_options; __tsan_default_suppressions;
  local:
    *;
};
