"""The monitors' verdicts as findings for the alerts."""

from collections.abc import Sequence

from goldseam.alerts.incidents.lifecycle import Finding
from goldseam.codes.registry import Code
from goldseam.monitors.feeds import Feed
from goldseam.monitors.staleness import FreshnessCheck
from goldseam.monitors.volume import VolumeCheck
from goldseam.state.volume_anomalies import LAST_24_HOURS


def volume_subject(feed: Feed, batch_id: str | None = None) -> str:
    return f"{feed.table}, {LAST_24_HOURS}" if batch_id == LAST_24_HOURS else feed.table


def volume_finding(judged: VolumeCheck, run_id: str | None = None) -> Finding:
    feed = judged.feed
    subject = volume_subject(feed, judged.batch_id)
    return Finding(Code.RAW_VOLUME, subject, [feed.table], judged.message, owner=feed.owner, run_id=run_id)


def stale_findings(stale: Sequence[FreshnessCheck]) -> list[Finding]:
    """One for each load, in the words of its first table."""
    by_subject: dict[str, list[FreshnessCheck]] = {}
    for each in stale:
        by_subject.setdefault(each.feed.subject, []).append(each)
    return [
        Finding(
            Code.OPS_STALE,
            subject,
            [each.feed.table for each in (first, *others)],
            f"{first.feed.table}: {first.message}" if others else first.message,
            owner=first.feed.owner,
        )
        for subject, (first, *others) in by_subject.items()
    ]
