"""The demo's made-up shop: its project files, and what its systems deliver."""

import random
from datetime import date, timedelta
from pathlib import Path

_ORDERS_BY_WEEKDAY = (215, 205, 200, 210, 235, 150, 130)

_JOB = """\
trigger: {cron: "0 2 * * *"}
tasks:
  shop: {load: Sales_Shop}
  customers: {model: dim_customer}
  orders: {model: fact_orders}
  revenue: {model: daily_revenue}
"""

ALERTS = "alerts.jsonl"
MOVER = 8
"""The customer who moves from Germany to Norway."""

FIRST_FILES = {
    "goldseam.yml": """\
template_version: "1.1"
roles: {platform: platform-team, admin: data-lead}
owners:
  platform-team:  {urgent: [inbox], digest: [inbox], escalate_to: data-lead, escalate_after: 1h}
  shop-team:      {urgent: [inbox], digest: [inbox]}
  logistics-team: {urgent: [inbox], digest: [inbox]}
  sales-data:     {urgent: [inbox], digest: [inbox]}
  analytics:      {urgent: [inbox], digest: [inbox], quiet_hours: "22:00-07:00"}
  data-lead:      {urgent: [inbox], digest: [inbox]}
channels:
  # Real owners would each have their own: teams, slack, pagerduty or email. Try them with `goldseam drill`.
  inbox: {type: file, path: alerts.jsonl}
""",
    "loads/Sales_Shop.yml": """\
domain: Sales
source: Shop
roles: {source: shop-team, silver: sales-data}
connection: {type: files, root: landing}
entities:
  orders:
    description: Each order of the web shop, in its latest version. A canceled one is deleted.
    path: "orders/{date}.csv"
    contract:
      key: [order_id]
      order_by: updated_at
      deletes: {when: "status = 'canceled'"}
      columns:
        order_id: long
        customer_id: {type: long, required: true, references: silver.customers.customer_id}
        order_date: {type: date, required: true, formats: ["%d/%m/%Y"]}
        currency: {type: string, required: true, allowed: [EUR, USD, GBP]}
        amount: {type: "decimal(12,2)", min: 0}
        updated_at: timestamp
        status: {type: string, allowed: [placed, canceled]}
        is_large: {type: boolean, sql: "amount >= 400"}
  customers:
    description: The shop's customers, and where each has lived.
    path: "customers/{date}.csv"
    contract:
      key: [customer_id]
      deletes: missing
      write: history
      columns:
        customer_id: long
        email: {type: string, pattern: "[^@]+@[^@]+", sensitive: true}
        country: {type: string, required: true}
""",
    "models/dim_customer.yml": """\
description: Each customer, once for every country in which they have lived.
roles: {gold: analytics}
sql: |
  select customer_id || '@' || _valid_from as customer_key, customer_id, country,
    _valid_from as valid_from, _valid_to as valid_to
  from silver.customers
key: [customer_key]
""",
    "models/fact_orders.yml": """\
description: Each order, with its customer as of that day.
roles: {gold: analytics}
sql: |
  select order_id, order_date, customer_key, currency, amount
  from silver.orders o join gold.dim_customer c on c.customer_id = o.customer_id
    and order_date >= valid_from and (valid_to is null or order_date < valid_to)
incremental_by: [order_date]
key: [order_id]
columns:
  customer_key: {references: gold.dim_customer.customer_key}
  amount: {description: "In the order's own currency."}
checks:
  all_money:
    sql: |
      select currency, o.total as in_silver, f.total as in_gold
      from (select currency, sum(amount) as total from silver.orders group by 1) o
      full join (select currency, sum(amount) as total from gold.fact_orders group by 1) f using (currency)
      where o.total is distinct from f.total
tests:
  keeps_the_home_of_its_day:
    given:
      silver.customers:
        - {customer_id: 8, country: DE, _valid_from: 2026-01-01, _valid_to: 2026-01-10}
        - {customer_id: 8, country: "NO", _valid_from: 2026-01-10}
      silver.orders:
        - {order_id: 1, customer_id: 8, order_date: 2026-01-09}
        - {order_id: 2, customer_id: 8, order_date: 2026-01-10}
    expect:
      - {order_id: 1, customer_key: 8@2026-01-01}
      - {order_id: 2, customer_key: 8@2026-01-10}
""",
    "models/daily_revenue.yml": """\
description: Orders and revenue by day, currency, and the country where the customer then lived.
roles: {gold: analytics}
sql: |
  select order_date, country, currency, count(*) as orders, sum(amount) as revenue
  from gold.fact_orders join gold.dim_customer using (customer_key)
  group by all
expectations:
  positive: {sql: "revenue >= 0"}
""",
    "jobs/nightly.yml": _JOB,
    "runbooks/RAW-REJECTS.md": """\
The shop adds currencies without notice. If the new one is real, add it to `allowed` in `loads/Sales_Shop.yml`, then
repair the run.
""",
}

LATER_FILES = {
    "loads/Logistics_Carrier.yml": """\
domain: Logistics
source: Carrier
roles: {source: logistics-team, silver: sales-data}
connection: {type: files, root: landing}
entities:
  shipments:
    description: Parcels handed to the carrier, which writes 0001-01-01 for "not delivered yet".
    path: "shipments/{date}.parquet"
    parquet_date_fix: {enabled: true, columns: [delivered_on], cutoff_date: "1900-01-01", action: "NULL"}
    contract:
      key: [order_id]
      columns: {order_id: long, delivered_on: date}
""",
    "loads/Finance_Bank.yml": """\
domain: Finance
source: Bank
roles: {silver: sales-data}
connection: {type: python}
retry_delay: 300ms
entities:
  rates:
    description: The bank's exchange rates, as they come.
    function: "bank:rates"
    params: {day: "{date}"}
""",
    "bank.py": '''\
"""Stands in for a bank's API. While the file `bank.down` exists, one call fails."""

from pathlib import Path


def rates(day):
    outage = Path(__file__).with_name("bank.down")
    if outage.exists():
        outage.unlink()
        raise ConnectionError("the bank did not answer")
    for currency, rate in {"EUR": "1.00", "USD": "0.92", "GBP": "1.17", "CHF": "1.05"}.items():
        yield {"day": str(day), "currency": currency, "in_euros": rate}
''',
    "jobs/nightly.yml": _JOB + "  carrier: {load: Logistics_Carrier}\n  bank: {load: Finance_Bank}\n",
}


def deliver_orders(
    folder: Path,
    day: date,
    *,
    negative: int = 0,
    cancels: bool = False,
    in_francs: float = 0,
    amount_column: str = "Amount",
) -> None:
    chance = random.Random(day.toordinal())
    count = round(_ORDERS_BY_WEEKDAY[day.weekday()] * chance.uniform(0.96, 1.04))
    lines = [f"Order ID,Customer ID,Order Date,Currency,{amount_column},Updated At,Status"]
    for number in range(count):
        currency = "CHF" if chance.random() < in_francs else chance.choice(("EUR", "EUR", "USD", "GBP"))
        amount = chance.randint(500, 50_000) / 100 * (-1 if number < negative else 1)
        updated = f"{day} 0{chance.randrange(2)}:{chance.randrange(60):02}:00"
        customer = chance.randint(1, 40)
        lines.append(f"{day:%y%m%d}{number:03},{customer},{day:%d/%m/%Y},{currency},{amount:.2f},{updated},placed")
    if cancels:
        lines.append(f"{day - timedelta(days=1):%y%m%d}100,,,,,{day} 01:00:00,canceled")
    _landing(folder, "orders", f"{day}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")


def deliver_customers(folder: Path, day: date, *, has_moved: bool, mistyped: int = 0) -> None:
    lines = ["Customer ID,Email,Country"]
    for number in range(1, 61):
        at = " at " if number > 60 - mistyped else "@"
        country = "NO" if has_moved and number == MOVER else ("DE", "FR", "NO", "US")[number % 4]
        lines.append(f"{number},customer{number}{at}example.com,{country}")
    _landing(folder, "customers", f"{day}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")


def deliver_shipments(folder: Path, day: date) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    ordered = day - timedelta(days=2)
    numbers = range(100 + day.toordinal() % 9)
    rows = {
        "order_id": [int(f"{ordered:%y%m%d}{number:03}") for number in numbers],
        "delivered_on": [date.min if number == day.day else day for number in numbers],
    }
    pq.write_table(pa.table(rows), _landing(folder, "shipments", f"{day}.parquet"))


def _landing(folder: Path, entity: str, name: str) -> Path:
    (folder / "landing" / entity).mkdir(parents=True, exist_ok=True)
    return folder / "landing" / entity / name
