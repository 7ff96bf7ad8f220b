#!/bin/sh
# Runs quote.py as a worker, and asks it for two prices.
set -e
cd "$(dirname "$0")"

evt sub create pricing Price.quote >&2
evt sub run pricing --exec 'python3 quote.py' --reply &
worker=$!
trap 'kill $worker; wait $worker' EXIT

evt request Price.quote --set sku=A1 --set quantity=2
evt request Price.quote --set sku=Z9 --set quantity=1 || evt dlq list pricing
