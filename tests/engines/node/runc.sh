#!/bin/sh
# The cgroups are read-only, which only a rootless runc puts up with.
exec runc --rootless=true "$@"
