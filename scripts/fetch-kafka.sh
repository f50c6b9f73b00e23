#!/usr/bin/env bash
# Fetches the Kafka broker's jars through Maven, once, and prints their folder.
set -euo pipefail

pom="$(dirname "$0")/../tests/harness/kafka/pom.xml"
cache="${XDG_CACHE_HOME:-$HOME/.cache}/dyetrace"
jars="$cache/kafka-$(cksum <"$pom" | cut -d' ' -f1)"

mkdir -p "$cache"
exec 9>"$jars.lock"
flock 9
if [ ! -d "$jars" ]; then
    echo "Fetching Kafka's jars with Maven" >&2
    mvn --batch-mode --quiet --file "$pom" org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$jars.partial" >&2
    mv "$jars.partial" "$jars"
fi
echo "$jars"
