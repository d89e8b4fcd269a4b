"""Generated models over orders, customers and regions, and random rows for those tables."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

COLUMNS = {
    "orders": {"id": "long", "day": "date", "placed": "timestamp", "customer": "long", "amount": "int"},
    "customers": {"id": "long", "region": "long", "tier": "string"},
    "regions": {"id": "long", "name": "string"},
}


def random_row(chance, table, key, days=12):
    def sometimes_null(value):
        return None if chance.random() < 0.08 else value

    day = date(2025, 12, 26) + timedelta(days=chance.randrange(days))
    placed = datetime(day.year, day.month, day.day, chance.randrange(24), tzinfo=UTC)
    values = {
        "orders": (day, placed, chance.randrange(14), chance.randrange(10)),
        "customers": (chance.randrange(6), chance.choice("abcdef")),
        "regions": (chance.choice("uvwxyz"),),
    }
    return (key, *map(sometimes_null, values[table]))


@dataclass(frozen=True)
class Query:
    """A SELECT whose columns are always `day`, `customer`, `label` and `amount`."""

    sql: str
    ctes: tuple = ()


_SLICES = (["day"], ["day"], ["day"], ["day", "label"], ["customer"], ["label"])
_DAYS = ("day", "day", "cast(placed as date)", "cast(date_trunc('week', day) as date)")
_FILTERS = (
    "amount > 2",
    "day is not null or amount < 5",
    "customer in (select id from silver.customers where tier <> 'a')",
    "customer not in (select region from silver.customers where tier = 'a')",
    "exists (select 1 from silver.customers k where k.id = q.customer and k.region > 1)",
    "not exists (select * from silver.customers k, silver.regions g where k.region = g.id and k.id = q.customer)",
    "amount >= (select avg(i.amount) from silver.orders i where i.day = q.day)",
    "amount >= (select min(i.amount) + 1 from silver.orders i where i.customer = q.customer)",
    "amount < (select count(*) + 3 from silver.regions)",
)
_JOINS = ("join", "left join", "left join", "right join", "full join")
_CUSTOMERS = (
    "silver.customers",
    "silver.customers",
    "(select * from silver.customers where tier <> 'b')",
    "(select region as id, min(id) as region, max(tier) as tier from silver.customers group by 1)",
    "(select id, region, tier from silver.customers union all select id + 7, id, name from silver.regions)",
)


def random_model(chance, depth=None):
    """Returns a SELECT, and its `incremental_by`. Some cannot be built by slices."""
    query = _orders(chance)
    for _ in range(depth or chance.randint(1, 3)):
        source, query = _as_source(chance, query)
        query = replace(query, sql=chance.choice(_STEPS)(chance, source))
    ctes = ", ".join(f"step{place} as ({sql})" for place, sql in enumerate(query.ctes))
    return (f"with {ctes} " if ctes else "") + query.sql, chance.choice(_SLICES)


def _orders(chance):
    return Query(f"select {chance.choice(_DAYS)} as day, customer, 'x' || id % 5 as label, amount from silver.orders")


def _as_source(chance, query):
    if chance.random() < 0.5:
        return f"({query.sql})", query
    return f"step{len(query.ctes)}", replace(query, ctes=(*query.ctes, query.sql))


def _filter(chance, source):
    return f"select {chance.choice(['', 'distinct '])}* from {source} q where {chance.choice(_FILTERS)}"


def _join(chance, source):
    kind, other = chance.choice(_JOINS), chance.choice(_CUSTOMERS)
    on = "q.customer = c.id" + chance.choice(["", "", " and q.amount > c.region", " and c.tier <> 'c'"])
    joined = f"{source} q {kind} {other} c on {on}" if chance.random() < 0.7 else f"{other} c {kind} {source} q on {on}"
    label = chance.choice(["c.tier", "coalesce(c.tier, q.label)", "q.label"])
    if chance.random() < 0.5:
        joined += f" {chance.choice(_JOINS)} silver.regions r on r.id = {chance.choice(['c.region', 'q.amount'])}"
        label = chance.choice([label, "r.name", "coalesce(r.name, 'none')"])
    where = chance.choice(["", "", "", " where c.id is null", " where coalesce(c.region, 0) < 4"])
    customer = chance.choice(["q.customer", "c.id", "coalesce(q.customer, c.id)"])
    return f"select q.day, {customer} as customer, {label} as label, q.amount + c.region as amount from {joined}{where}"


def _other_join(chance, source):
    totals = "(select {0}, sum(amount) as total from silver.orders group by {0})"
    return "select q.day, q.customer, " + chance.choice(
        [
            f"label, amount from {source} q {chance.choice(['semi', 'anti'])} "
            "join silver.customers c on c.id = customer",
            f"name as label, amount from {source} q, silver.customers c, silver.regions r "
            "where c.id = customer and r.id = region",
            f"label, total as amount from {source} q {chance.choice(_JOINS)} {totals.format('day')} t using (day)",
            f"label, total - amount as amount from {source} q join {totals.format('customer')} t using (customer)",
            f"label, o.amount from {source} q left join silver.orders o on o.day = q.day - 1 and o.id % 3 = 0",
            f"tier as label, amount from {source} q join silver.customers c on c.id between q.amount and q.amount + 1",
            f"label, (select max(region) from silver.customers c where c.id = q.customer) as amount from {source} q",
        ]
    )


def _group(chance, source):
    return chance.choice(
        [
            f"select day, customer, label, sum(amount) as amount from {source} q group by all",
            f"select day, min(customer) as customer, label, count(*) as amount from {source} q group by 1, 3",
            f"select day, max(customer) as customer, min(label) as label, count(distinct amount) as amount "
            f"from {source} q group by day having count(*) > 1",
            f"select max(day) as day, customer, min(label) as label, sum(amount) as amount from {source} q group by 2",
            f"select day, customer, label, sum(amount) as amount from {source} q "
            "group by day, rollup (customer, label)",
            f"select day, customer, min(label) as label, sum(amount) as amount from {source} q "
            "group by grouping sets ((day, customer), (customer))",
        ]
    )


def _window(chance, source):
    partition = chance.choice(["day", "day", "day, label", "day, customer, label", "customer", "label"])
    return chance.choice(
        [
            f"select day, customer, label, sum(amount) over (partition by {partition} order by amount) as amount "
            f"from {source} q",
            f"select day, customer, label, amount from (select *, rank() over w as place from {source} q "
            f"window w as (partition by {partition} order by amount)) r where place < 3",
        ]
    )


def _set_operation(chance, source):
    operation = chance.choice(["union all", "union", "except", "intersect", "except all"])
    return f"select * from {source} q {operation} {_orders(chance).sql} where amount < 6"


_STEPS = (_filter, _join, _join, _other_join, _group, _group, _window, _set_operation)


ORDERS = "1,2026-01-01,1,10 / 2,2026-01-02,1,20 / 3,2026-01-03,2,30 / 4,2026-01-04,3,40 / 5,2026-01-05,3,50 / 6,,4,60"
CUSTOMERS = "1,ada@example.org,DE / 2,bob@example.org,FR / 3,cy@example.org,DE / 4,di@example.org,US"


class Shop:
    """A lakehouse with `silver.orders` and `silver.customers`, which are loaded one at a time."""

    def __init__(self, lakehouse, on_duckdb):
        self.house, self._on_duckdb, self._day = lakehouse, on_duckdb, 0
        self.contracts()

    @property
    def project(self):
        return self.house.project

    def contracts(self, orders=(), customers=(), **columns):
        """`columns` are added to those of orders, or replace them. `orders` and `customers` are other keys."""
        of_orders = {"id": "long", "day": "date", "customer": "long", "amount": "int"} | columns
        of_customers = {"id": "long", "email": {"type": "string", "sensitive": True}, "country": "string"}
        contracts = {
            "orders": {"key": ["id"], "max_reject_ratio": 0.5, "columns": of_orders} | dict(orders),
            "customers": {"key": ["id"], "columns": of_customers} | dict(customers),
        }
        self.house.load({name: {"path": name + "/{date}.csv", "contract": each} for name, each in contracts.items()})

    def model(self, sql, name="m", **keys):
        self.house.write(f"models/{name}.yml", {"sql": sql, **keys})

    def deliver(self, orders=None, customers=None):
        """Delivers a new day's files, and returns the day and the tasks that load them."""
        self._day += 1
        files = {
            "orders": orders and f"id,day,customer,amount / {orders}",
            "customers": customers and f"id,email,country / {customers}",
        }
        for name in filter(files.get, files):
            self.house.deliver(self._day, files[name], name)
        return self._day, *(f"Sales_Shop.{name}" for name in files if files[name])

    def load(self, orders=None, customers=None):
        with self._on_duckdb():
            result = self.house.run(*self.deliver(orders, customers))
        result.raise_if_failed()
        return result

    def stock(self):
        self.load(ORDERS, CUSTOMERS)

    def build(self, name="m"):
        [task] = self.project.run(f"gold.{name}").tasks
        return task

    def snapshot(self):
        """Every file of the lake, and what the state store says."""
        files = {path: path.stat().st_mtime_ns for path in (self.house.root / "lake").rglob("*")}
        return files, [
            self.house.sql(f"select count(*) from control.{name}") for name in ("runs", "events", "lock_history")
        ]
