import re

import pytest

from goldseam.config.contract import Column

MEANT = {
    "bigint": "long", "INTEGER": "int", "varchar(20)": "string", "text": "string", "numeric(12, 2)": "decimal(12,2)",
    "numeric": "decimal(p,s)", "float": "double", "double precision": "double", "datetime": "timestamp",
    "bool": "boolean", "strng": "string",
}  # fmt: skip


@pytest.mark.parametrize("written", MEANT)
def test_a_databases_name_for_a_type_suggests_ours(written):
    with pytest.raises(ValueError, match=re.escape(f"Did you mean '{MEANT[written]}'?")):
        Column(type=written)
