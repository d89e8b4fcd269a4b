version: "0.3"
report: {path: report}
entities:
  - name: orders
    source: {path: "{{file}}", format: FORMAT}
    sink:
      write_mode: merge_scd1
      accepted: {format: delta, path: silver/orders}
      rejected: {format: csv, path: quarantine/orders}
    policy: {severity: reject}
    schema:
      primary_key: [order_id]
      columns:
        - {name: order_id, type: int64, nullable: false}
        - {name: customer_id, type: int64, nullable: false}
        - {name: order_date, type: date, nullable: false}
        - {name: currency, type: string, nullable: false}
        - {name: amount, type: decimal}
        - {name: quantity, type: int32}
        - {name: status, type: string}
        - {name: email, type: string}
        # As a datetime, Floe rejects every value with a space before the time.
        - {name: updated_at, type: string}
        - {name: note, type: string}
