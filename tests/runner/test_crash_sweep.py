"""A real process is killed after every durable step. `Sweep` holds the checks that follow each kill.

The runner's own steps, and files that no commit names yet, are alike in every scenario, so most pass over them.
"""

import random
import shutil
from contextlib import closing
from functools import cache

import pytest

from tests.support.crashes import SCENARIOS, Existing, Kill, Sweep, UpkeepSweep, at_every_step, killed, unlock_the_dead

# Every kill is repaired. The longer sweep in benchmarks/ also tries the other ways after every kill.
OTHERWISE = {2: "run", 6: "rebuild"}


@pytest.fixture(scope="module")
def sweep_of(tmp_path_factory):
    return cache(lambda name: Sweep(SCENARIOS[name], tmp_path_factory.mktemp("sweep")))


def assert_it_changed_once(seen):
    assert seen == ["old"] * seen.count("old") + ["new"] * seen.count("new")
    assert (seen[0], seen[-1]) == ("old", "new")


@pytest.mark.parametrize("scenario", ["resend", "changed file", "cursor", "late snapshot", "key list", "slices"])
def test_a_run_killed_at_any_step_is_finished_by_repair_or_by_a_new_run(sweep_of, scenario):
    sweep = sweep_of(scenario)

    def kill_the_run(kill):
        return sweep.kill_the_run(kill, OTHERWISE.get(kill.step % 8))

    assert_it_changed_once(at_every_step(kill_the_run, of_the_task=scenario not in ("resend", "slices")))


# Until it announces its commit, a killed worker leaves what a killed run does.
@pytest.mark.parametrize(("scenario", "first"), [("resend", 5), ("changed file", 5), ("slices", 1)])
def test_a_worker_killed_around_its_commit_has_failed_only_if_its_table_is_unchanged(sweep_of, scenario, first):
    assert_it_changed_once(at_every_step(sweep_of(scenario).kill_the_worker, first, of_the_task=scenario != "slices"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_run_killed_at_a_random_instant_recovers(sweep_of, scenario):
    sweep = sweep_of(scenario)
    seconds = random.Random(scenario).uniform(0.2, 1) * sweep.seconds
    while not sweep.kill_the_run(Kill(seconds=seconds)):
        seconds /= 2


def rebuild_silver(lakehouse):
    lakehouse.project.rebuild("silver.t")


@pytest.mark.parametrize(
    ("history", "code"), [("silver was deleted", "NONE"), ("landed without a contract", "RAW-QUARANTINE")]
)
def test_a_killed_rebuild_loses_no_batch(lakehouse, tmp_path, history, code):
    lakehouse.entity(**({"contract": None} if "contract" in history else {}))
    lakehouse.send(1, "id,v / 1,1 / 2,-1")
    lakehouse.entity()
    lakehouse.close()
    shutil.rmtree(lakehouse.root / "lake/silver", ignore_errors=True)

    def kill_and_repair(kill):
        with closing(Existing(shutil.copytree(lakehouse.root, tmp_path / str(kill.step)))) as copy:
            was_killed = killed(copy.root, kill, rebuild_silver)
            unlock_the_dead(copy)
            assert copy.project.repair().code == code
            assert (copy.rows("silver.t"), copy.rows("quarantine.t")) == ([(1, 1)], [("2", "-1")])
            return was_killed

    assert len(at_every_step(kill_and_repair, of_the_task=True)) > 3


def retract_day_2(lakehouse):
    lakehouse.project.retract("Sales_Shop.t", "2026-01-02", "test data")


def test_a_killed_retraction_is_either_not_begun_or_finished_by_the_next_run(lakehouse, tmp_path):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1")
    lakehouse.send(2, "id,v / 1,2 / 2,2")
    lakehouse.deliver(3, "id,v / 3,3")
    lakehouse.close()

    def kill_it(kill):
        with closing(Existing(shutil.copytree(lakehouse.root, tmp_path / str(kill.step)))) as copy:
            if not killed(copy.root, kill, retract_day_2):
                return None
            unlock_the_dead(copy)
            assert copy.run(3).status == "OK"
            [(stage,)] = copy.sql("select stage from control.batches where batch_id = '2026-01-02'")
            assert copy.rows("silver.t") == [*([(1, 1)] if stage == "retracted" else [(1, 2), (2, 2)]), (3, 3)]
            return "new" if stage == "retracted" else "old"

    assert_it_changed_once(at_every_step(kill_it))


# Each step of an erasure's purge is made for every table, so a sample is enough here.
@pytest.mark.parametrize(("name", "stride"), [("erasure from a history", 11), ("expiry", 4)])
def test_a_killed_erasure_or_expiry_is_finished_by_starting_it_again(tmp_path, name, stride):
    sweep = UpkeepSweep(name, tmp_path)
    seen = at_every_step(
        lambda kill: sweep.kill(Kill(step=(kill.step - 1) * stride + 1), lose_the_store=kill.step % 4 == 0)
    )
    assert_it_changed_once(seen)
