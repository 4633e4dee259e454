#!/bin/sh
export PORTCAP=tools/portcap
exec "$PORTCAP" sim --require-attach -- examples/sweep/check.sh examples/sweep/sweep
