#!/bin/bash
# run.sh RESULTS: Prometheus' own checker on `portcap metrics` and the example rules, and the recipes.
# shellcheck disable=SC2317 # The cases are called through `check`.
set -uo pipefail

HERE=$(realpath "$(dirname "$0")")
readonly HERE CHECKOUT=${HERE%/tests/monitoring} RESULTS=$1
readonly EXAMPLES=$CHECKOUT/examples/monitoring SAMPLES=$CHECKOUT/tests/compatibility
# shellcheck source-path=SCRIPTDIR source=../cases.sh
source "$CHECKOUT/tests/cases.sh"
TOOLS=$(mktemp -d)
readonly TOOLS
trap 'rm -rf "$TOOLS"' EXIT
PATH=$(dirname "$PORTCAP"):$TOOLS/usr/bin:$PATH

# Debian 12 has it only in the server's package, which would start a server if it were installed.
if ! command -v promtool >/dev/null; then
  (cd "$TOOLS" && { apt-get download promtool || apt-get download prometheus; } &&
    dpkg-deb --fsys-tarfile ./*.deb | tar x ./usr/bin/promtool) >/dev/null 2>&1
fi

needs_promtool() { command -v promtool >/dev/null || skip "promtool is not installed, and apt could not fetch it"; }

metrics() {
  needs_promtool
  mkdir -p empty/sys/class/infiniband
  jq '.ports[0].device = "a\"b\\c\nd"' "$SAMPLES/snapshot_v1.json" >odd.json
  portcap metrics --sysroot empty | promtool check metrics
  portcap metrics --snapshot odd.json | promtool check metrics
  portcap metrics --snapshot "$SAMPLES/snapshot_with_gpus_v1.json" --expect compute=3 -o node.prom
  promtool check metrics <node.prom
  has '^portcap_finding\{device="",id="too_few_ports",port="",severity="error"\} 1$' <node.prom
  has '^portcap_active_ports\{role="compute"\} 2$' <node.prom
}

# The series come from the program, so that a renamed metric or label fails here.
alerts() {
  local series
  needs_promtool
  promtool check rules "$EXAMPLES/alerts.yml"
  series=$(portcap metrics --fabric builtin --expect all=9 | grep 'too_few_ports')
  cat >test.yml <<END
rule_files: [$EXAMPLES/alerts.yml]
tests:
  - interval: 1m
    input_series: [{series: '${series% 1}', values: 1+0x10}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="RdmaError", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
END
  promtool test rules test.yml
}

slurm() {
  printf '#!/bin/sh\necho "$@"\n' >scontrol && chmod +x scontrol
  local run=(env PATH="$PWD:$PATH" SLURMD_NODENAME=node7 portcap sim --fabric roce:2x2 --)
  [[ -z $(EXPECT=compute=2 "${run[@]}" "$EXAMPLES/slurm-health-check") ]] || fail "it drained a healthy node"
  EXPECT=compute=3 "${run[@]}" "$EXAMPLES/slurm-health-check" | has 'node7 State=DRAIN Reason=portcap: found 2'
}

probe() {
  local command
  read -ra command < <(sed -n 's/.*command: \[\(.*\)\]/\1/p' "$EXAMPLES/pod.yaml" | tr -d ,)
  portcap sim --fabric roce:2x1 -- "${command[@]}"
  portcap snapshot --fabric roce:2x1 | jq '.ports[0].state = "down"' >down.json
  ! "${command[@]}" --snapshot down.json || fail "a pod whose port is down is ready"
}

for name in metrics alerts slurm probe; do check $name $name; done
((failures == 0))
