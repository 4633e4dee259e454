#!/bin/sh
export PORTCAP=tools/portcap
exec "$PORTCAP" sim -- examples/sweep/check.sh examples/sweep/sweep
