"""Finds the lists inside records of which an API has sent only the first page."""

from collections.abc import Collection
from typing import Any

from goldseam.formats.json.paths import Steps, value_at

_FLAGS = ("has_more", "hasMore", "has_next_page", "hasNextPage")
_LINKS = ("nextRecordsUrl", "next_cursor", "nextCursor", "nextPageToken", "next_page_token", "nextToken")
_COUNTS = ("total_count", "totalCount", "totalSize")
# Beside a list with another name, such as a cart's `items`, a total may count something else.
_PAGED_LISTS = ("data", "nodes", "edges", "records", "results", "values")
_SIGNS = {*_FLAGS, *_LINKS, *_COUNTS, "total"}


def sign_of_more(record: Any, steps: Steps, taken: Collection[Steps]) -> str | None:
    """Returns the path of the field which says that the list under `steps` is not whole.

    None also where such a field is among those `taken` as columns, since the table then shows it.
    """
    way, name = steps[:-1], steps[-1]
    holder = value_at(record, ".".join(way)) if way else record
    if not isinstance(holder, dict) or not isinstance(holder.get(name), list):
        return None
    link = f"{name}@odata.nextLink"
    # A record's own fields are never signs.
    sign = link if holder.get(link) else _sign_in(holder, name) if way and "id" not in holder else None
    if not sign or any(
        each[: len(way)] == way and (each[-1] in _SIGNS or link in ".".join(each)) for each in filter(None, taken)
    ):
        return None
    return ".".join((*way, sign))


def _sign_in(holder: dict[str, Any], name: str) -> str | None:
    for path in (*_FLAGS, "pageInfo.hasNextPage"):
        flag = holder.get(path) if path in _FLAGS else value_at(holder, path)
        if flag is True:
            return path
        if flag is False:
            return None
    counts = ("total",) if "maxResults" in holder else _COUNTS if name in _PAGED_LISTS else ()
    for key in counts:
        count = holder.get(key)
        if isinstance(count, str) and count.isdecimal() and float(count) > len(holder[name]):
            return key
    return next((key for key in _LINKS if holder.get(key)), None)
