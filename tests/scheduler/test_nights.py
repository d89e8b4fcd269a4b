import pytest

from tests.support.nights import Nights


# The stand-in kills a runner by ending its thread.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_thirty_nights_tell_each_owner_once_and_every_table_catches_up(house):
    nights = Nights(house, seed=1, entities=2).run()

    nights.check()
    assert len(nights.messages) <= 29
    assert len(house.project.status().tables) == 18
    assert nights.failed_attempts() > 5 * len(nights.messages)
