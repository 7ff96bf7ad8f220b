"""Prices an order. evt runs it once for each event, which arrives as JSON on stdin."""

import json
import sys

PRICES = {"A1": 1250, "B2": 399}
PERMANENT_FAILURE = 65

order = json.load(sys.stdin)["data"]
if order["sku"] not in PRICES:
    print(f"Unknown sku {order['sku']}", file=sys.stderr)
    sys.exit(PERMANENT_FAILURE)

# Any other failure, such as an exception here, is retried.
json.dump({"cents": PRICES[order["sku"]] * order["quantity"]}, sys.stdout)
