"""What no page or route may show, and what none may answer with a fault of its own."""

import sys

import pytest

from goldseam.console.api import API
from goldseam.console.pages import PAGES

ROUTES = (*PAGES, *(f"/api/{path}" for path in API), "/metrics", "/healthz")


def showing(client, word, **names):
    """The replies that hold `word`, of every route that `names` can fill."""
    paths = [route for route in ROUTES if "{name}" not in route]
    paths += [route.format(name=name) for part, name in names.items() for route in ROUTES if f"/{part}/{{" in route]
    replies = {path: client.get(path) for path in paths}
    assert [path for path, reply in replies.items() if reply.status_code >= 500] == []
    return [path for path, reply in replies.items() if word in reply.text]


def test_no_route_shows_a_secret_that_a_task_printed_or_a_broken_file_holds(shop, client):
    shop.settings(storage_options={"secret_key": "hush-store"})
    shop.write("jobs/j.yml", {"tasks": {"c": {"command": [sys.executable, "-c", "exit('said ' + 'hush' + '-store')"]}}})
    shop.run(5, "j")
    shop.write("loads/Broken.yml", 'connection: {type: sql, url: "postgresql://u:hush-word@127.0.0.1/x" oops')
    assert showing(client, "hush-", runs="last", incidents=1, tables="silver.t") == []
    assert "said ***" in str(shop.project.events("last"))


@pytest.mark.parametrize("load_file", ["sound", "broken"])
def test_a_model_s_error_does_not_quote_a_sensitive_input(shop, client, load_file):
    shop.write("models/total.yml", {"sql": "select cast(email as int) as n from silver.t"})
    shop.deliver(5, "id,currency,email / 1,EUR,private-1@x")
    run = shop.run(5)
    assert "private-1" in str(shop.project.events(run.run_id))
    if load_file == "broken":
        shop.write("loads/Shop.yml", "entities: [")
    assert showing(client, "private-", runs="last", incidents=1, tables="gold.total") == []


def test_an_unknown_name_is_not_found_on_every_route(client):
    paths = [route.format(name=name) for route in ROUTES if "{name}" in route for name in ("nope", "²", "-1", "9" * 19)]
    assert {path: client.get(path).status_code for path in paths} == dict.fromkeys(paths, 404)
