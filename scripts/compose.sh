#!/usr/bin/env bash
# Runs Docker Compose with these arguments. Where there is none, it fetches conda-forge's build, once.
set -euo pipefail

if docker compose version >/dev/null 2>&1; then
    exec docker compose "$@"
elif command -v docker-compose >/dev/null; then
    exec docker-compose "$@"
fi

prefix="${XDG_CACHE_HOME:-$HOME/.cache}/dyetrace/compose"
if [ ! -x "$prefix/bin/docker-compose" ]; then
    manager=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "Checking docker-compose.yml needs Docker Compose, or micromamba to fetch it." >&2
        exit 1
    }
    echo "Fetching Docker Compose from conda-forge" >&2
    "$manager" create --quiet --yes --prefix "$prefix" --channel conda-forge docker-compose >&2
fi
exec "$prefix/bin/docker-compose" "$@"
