# yaml-language-server: $schema=../docs/evt.schema.json
# Try it: evt apply -f examples/evt.yaml --dry-run

defaults:
  timeout: 20s
  maxAttempts: 5

subscriptions:
  billing:
    patterns: Order.created
    ordered: true
  fraud-review:
    patterns: ["Order.*", "*.failed"]
    where: data.total > 900
    from: beginning
    dlq: payments

schedules:
  weekly-report:
    schedule: every monday at 09:00
    timeZone: Europe/Paris
    type: Report.due
    data: { period: week }

types:
  Order.created:
    public: true
    rules:
      orderId: required, valid uuid
      total: required, number, greater than 0
      customer.email: required, valid email
      items[].sku: required, string
      coupon: optional, min 8 chars
    messages:
      total:
        greater than 0: "{field} must be above {min}, and is {value}"
  Report.due:
    schema:
      type: object
      required: [period]
      properties:
        period: { enum: [day, week, month] }
      additionalProperties: false
