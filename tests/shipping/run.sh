#!/bin/bash
# run.sh RESULTS PREFIX [--full]: what tools/install has put under PREFIX, used as its users would.
# shellcheck disable=SC2317 # The cases are called through `check`.
set -uo pipefail

CHECKOUT=$(realpath "$(dirname "$0")/../..")
readonly CHECKOUT RESULTS=$1 PREFIX=$2 EXAMPLES=$2/share/doc/portcap/examples
# shellcheck source-path=SCRIPTDIR source=../cases.sh
source "$CHECKOUT/tests/cases.sh"
export PATH=$PREFIX/bin:$PATH PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig

# Over an empty checkout, and without Bazel's outputs.
alone() {
  # shellcheck disable=SC2016 # The inner shell expands them.
  isolated sh -ec 'mount -t tmpfs none "$1"; mount -t tmpfs none "$2"; shift 2; exec "$@"' sh \
    "$(realpath "$CHECKOUT/bazel-out")" "$CHECKOUT" "$@"
}

demo() { alone portcap demo | has 'mixed0 removed +iwarp0/1 .* verified'; }

rping_in_sim() {
  alone portcap sim --require-attach -- bash -c '
    rping -s -C 3 & until PORTCAP_HOST=b rping -c -C 3 -v -a 192.0.2.1; do sleep 0.1; done; wait $!' |
    has 'ping data: rdma-ping-2'
}

matrix_cell() {
  alone portcap matrix --kernel 6.12 --device siw --family ipv4 --topology one-host \
    --scenario transfer --output result.json
  jq --exit-status '.passed == 1' result.json
}

# The server and the client in this directory, over each kind of port.
echoes() {
  # shellcheck disable=SC2016 # The client's shell expands it.
  portcap sim --daemon --server ./echo_server \
    --client 'for at in 192.0.2.1 198.51.100.1 203.0.113.1; do ./echo_client $at:7471 hello; done' >heard
  [[ $(<heard) == $'hello\nhello\nhello' ]]
}

by_pkg_config() {
  local flags
  eval "flags=($(pkg-config --cflags --libs portcap))" # It escapes the spaces in a path.
  alone g++ -std=c++20 -Wall -Wextra -Werror "$EXAMPLES/fabric_test/fabric_test.cc" "${flags[@]}" -lgmock -lgtest -lgtest_main -o two_hosts
  ./two_hosts | has 'PASSED.* 2 tests'
  alone cc "$EXAMPLES/c_program/read_greeting.c" "${flags[@]}" -lrdmacm -o greet
  portcap sim --server './greet serve 203.0.113.1 7471' --client './greet fetch 203.0.113.1 7471' |
    has 'hello over iwarp'
}

by_cmake() {
  alone sh -ec 'cmake "$@" && make -j 2' sh -DCMAKE_PREFIX_PATH="$PREFIX" "$EXAMPLES/echo"
  echoes
}

# build_pipe PREFIX
build_pipe() {
  alone sh -ec 'cmake "$@" && make' sh -DCMAKE_PREFIX_PATH="$1" "$1/share/doc/portcap/examples/pipe"
}

pipes() {
  seq 2000000 >sent
  alone portcap sim --server './pipe --listen :7000 >received' --client './pipe 192.0.2.1:7000,203.0.113.1:7000 <sent'
  cmp sent received
}

ucx_in_sim() {
  local program='UCX_TLS=rc ucx_perftest -t tag_bw -s 20000 -n 100 -w 10'
  alone portcap sim --server "$program" --client "$program 192.0.2.1" | has Final:
}

# Each side exits 0 only if the whole stream arrived.
pipe_by_cmake() {
  build_pipe "$PREFIX"
  pipes
  portcap sim --server '! ./pipe --listen :7000 >/dev/full' --client '! ./pipe 192.0.2.1:7000 <sent' 2>&1 |
    has 'left without a Close'
  portcap sim --server '! ./pipe --listen :7000' --client '! ./pipe 192.0.2.1:7000 </' 2>&1 | has 'left without a Close'
}

library_is_self_contained() {
  readelf --dynamic "$PREFIX/lib/libportcap.so" >dynamic
  has 'SONAME.*\[libportcap\.so\.1\]' <dynamic
  ! grep -E 'librdmacm|libfmt|libtoml|RUNPATH|RPATH' dynamic || fail "it should have none of those"
}

man_page() {
  local page=$PREFIX/share/man/man1/portcap.1
  mandoc -T lint -W warning "$page"
  mandoc -T ascii "$page" | sed 's/.\x08//g' >text
  has '^ +portcap sim ctl \[OPTION' <text
  has '^ +--expect-ports N$' <text
  has "portcap sim --server 'rping -s -C 3'" <text
}

# offers LINE WORDS: what bash offers at the end of LINE, on host a.
offers() {
  local found
  # shellcheck disable=SC2016 # The inner shell expands them.
  found=$(COMP_LINE=$1 COMP_POINT=${#1} portcap sim -- bash -c 'source "$0" && _portcap && echo "${COMPREPLY[*]}"' \
    "$PREFIX/share/bash-completion/completions/portcap" 2>/dev/null)
  [[ $found == "$2" ]] || fail "'$1' offers '$found'"
}

bash_completion() {
  offers 'portcap d' 'doctor decode demo'
  offers 'portcap mix' 'mixed0 mixed0/1 mixed0/2'
  offers 'portcap mixed0 --ver' --verbose
  offers 'portcap env ' 'nccl ucx libfabric perftest'
  offers 'portcap env --to 2001:db8::2 u' ucx
  offers 'portcap env ucx --port iw' 'iwarp0 iwarp0/1'
  offers 'portcap matrix --device rxe,si' 'rxe,siw rxe,sim'
  offers 'portcap sim ctl port-' 'port-down port-up'
  offers 'portcap sim ctl loss --l' --larger-than
  offers 'portcap doctor --snapshot ' ''
  offers 'portcap sim -- c' ''
  offers 'portcap lab' ''
}

# A real line editor, since only that can call compadd.
zsh_completion() {
  touch node7.json
  # shellcheck disable=SC2016 # zsh expands them.
  FUNCTIONS=$PREFIX/share/zsh/site-functions timeout 60 zsh -fc '
    zmodload zsh/zpty && zpty shell zsh -fi
    zpty -w shell "fpath+=(\$FUNCTIONS); autoload compinit; compinit -u -D"
    zpty -w shell $'"'portcap doct\t--fab\tbuiltin --save node\t; echo DONE\$?'"'
    zpty -r shell seen "*DONE[0-9]*"'
  has '"portcap snapshot"' <node7.json
}

static_in_empty_root() {
  readelf --program-headers --dynamic "$PREFIX/bin/portcap-static" >headers
  ! grep -E 'INTERP|NEEDED' headers || fail "it is not static"
  mkdir root && cp "$PREFIX/bin/portcap-static" root/portcap
  inside() { isolated --net --root root /portcap "$@"; }
  inside 2>&1 | has '^No RDMA ports'
  inside --version | has 'static, without libibverbs'
  { inside sim -- true 2>&1 || echo "status $?"; } | tr '\n' ' ' | has 'only reads, and has no sim.* status 2'

  # The same answers as the whole program's, from UTF-16 too.
  portcap snapshot --fabric builtin >node.json
  iconv -t UTF-16 node.json >root/node.json
  local command
  for command in "ports -v" "route 192.0.2.130" doctor "env nccl" topo metrics snapshot; do
    # shellcheck disable=SC2086 # It is several words.
    diff <(portcap $command --snapshot node.json 2>&1) <(inside $command --snapshot /node.json 2>&1)
  done
  inside decode REJECTED 8 | has 'listen'
  inside compare /node.json /node.json

  # The node's other name services are not loaded.
  mkdir root/etc && echo '192.0.2.2 peer' >root/etc/hosts && echo 'hosts: sss' >root/etc/nsswitch.conf
  inside route peer --snapshot /node.json | has mixed0/1
}

static_in_guest() {
  portcap matrix --kernel 6.12 --device siw,mixed-ib1,rxe --family ipv4 --topology one-host -- \
    "$CHECKOUT/tests/shipping/static_in_guest.sh" "$PREFIX/bin/portcap-static"
}

bad_prefix() {
  touch file
  { "$CHECKOUT/tools/install" --prefix file/below 2>&1 || echo "status $?"; } | tr '\n' ' ' |
    has 'cannot write to .*file/below.* status 2'
}

debian_packages() {
  "$CHECKOUT/tools/package" .
  lintian --allow-root --fail-on error ./*.deb
  local package
  for package in ./*.deb; do dpkg-deb --extract "$package" root; done
  PATH=$PWD/root/usr/bin:$PATH
  demo
  ucx_in_sim
  build_pipe "$PWD/root/usr"
  pipes
}

# The checkout as it is now, as a repository named `remote`.
publish() {
  mkdir remote
  (cd "$CHECKOUT" && tar -c --exclude=./.git --exclude='./bazel-*' --exclude=./test-results .) | tar -x -C remote
  git -C remote init --quiet --initial-branch main && git -C remote add .
  git -C remote -c user.name=test -c user.email=test@portcap.invalid commit --quiet --message all
}

install_from_clone() {
  publish
  git clone --quiet remote clone
  printf 'startup --batch --output_base=%s\n' "$PWD/base" >clone/user.bazelrc
  PORTCAP_STRICT='' clone/tools/install --prefix "$PWD/root"
  chmod -R u+w base && rm -rf remote clone base
  PATH=$PWD/root/bin:$PATH
  demo
  ucx_in_sim
  build_pipe "$PWD/root"
  pipes
}

other_bazel_workspace() {
  publish
  cp -rL remote/examples/other_workspace own && cd own
  sed -i "s|/path/to/portcap|${PWD%/*}/remote|" WORKSPACE
  bazel --batch --output_base="${PWD%/*}/base" build --dynamic_mode=off //:all @portcap//tools:portcap
  mkdir ../bin && cp bazel-bin/{echo_client,echo_server,pipe,external/portcap/tools/portcap} ../bin
  cd ../bin && PATH=$PWD:$PATH
  demo
  ucx_in_sim
  echoes
  pipes
}

cases=(demo rping_in_sim ucx_in_sim matrix_cell by_pkg_config by_cmake pipe_by_cmake library_is_self_contained man_page
  bash_completion zsh_completion static_in_empty_root static_in_guest bad_prefix)
[[ ${3:-} != --full ]] || cases+=(debian_packages install_from_clone other_bazel_workspace)
for name in "${cases[@]}"; do
  check "$name" "$name"
done
((failures == 0))
