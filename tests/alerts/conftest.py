import pytest
from sqlalchemy import select

from goldseam.cli.app import main
from goldseam.project import workspace_of
from goldseam.state.events import events
from tests.support.on_call import OnCall
from tests.support.receivers import HttpReceiver


@pytest.fixture
def on_call(lakehouse, request):
    on_postgres = getattr(request, "param", None) == "postgres"
    state = {"state": request.getfixturevalue("postgres_url")} if on_postgres else {}
    with HttpReceiver() as receiver:
        lakehouse.entity()
        yield OnCall(lakehouse, receiver, **state)
    # A run contains a fault in alerting, which would let a test of silence pass.
    with workspace_of(lakehouse.project).store.reading() as connection:
        assert connection.scalars(select(events.c.detail).where(events.c.event == "observer_failed")).all() == []


@pytest.fixture
def cli(lakehouse, capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["--project", str(lakehouse.root), *arguments])
        return ending.value.code, capsys.readouterr().out

    return call
