#!/bin/bash
# The API's tests, on host a.
PORTCAP=tools/portcap exec tools/portcap sim -- consumer/c/portcap_test
