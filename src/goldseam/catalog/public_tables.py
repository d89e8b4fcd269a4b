"""The tables and columns of `control.*` that the manual documents. The others are Goldseam's own bookkeeping."""

from typing import NamedTuple


class PublicTable(NamedTuple):
    row: str
    """What it has a row for."""
    columns: str


_COUNTS = "total_rows loaded_rows rejected_rows duplicate_rows withheld_rows deleted_rows erased_rows"
_LOCK = "load_key is_locked run_id host pid acquired_at released_at released_by released_reason"

PUBLIC_TABLES = {
    "runs": PublicTable(
        "run; a repair reopens the same row, and `run_number` gives their order",
        "run_number run_id action targets job started_by started_at ended_at status code message repairs canceled_by "
        "config_hash git_commit template_version host",
    ),
    "task_runs": PublicTable(
        "task in a run, as its last attempt left it",
        "run_id position task state status code message batch_id started_at ended_at action load_key table_name "
        f"job_step snapshot_date role owner attempts {_COUNTS} template_version",
    ),
    "task_attempts": PublicTable(
        "attempt at a task", "run_id position attempt task state status code message batch_id started_at ended_at"
    ),
    "load_log": PublicTable(
        "load in a run; `status` is Success, PartialSuccess or Failed",
        "run_id load_key status row_count start_time end_time error_message total_entities updated no_changes errors",
    ),
    "load_runs": PublicTable(
        "batch and attempt, failed ones too; `source_name` is the task",
        f"check_id run_id source_name table_name batch_id attempt status code message {_COUNTS} "
        "reject_ratio checked_at",
    ),
    "rule_results": PublicTable(
        "rule that rows broke, in a batch and attempt",
        "result_id run_id source_name batch_id attempt rule failed_rows total_rows checked_at",
    ),
    "events": PublicTable(
        "thing that happened; `detail` holds tracebacks, and can quote values from rows",
        "event_id logged_at run_id task event message detail",
    ),
    "table_status": PublicTable(
        "table, with its [condition](status.md); `changed_at` is when the row last changed",
        "table_name task domain owner condition summary data_up_to missing_batches behind row_count succeeded_at "
        "late_after endorsement endorsement_lapsed changed_at",
    ),
    "gaps": PublicTable(
        "batch that an entity [lacks](status.md#gaps), or that was dismissed",
        "table_name batch_id task since run_id code dismissed_at dismissed_by dismissed_reason",
    ),
    "batches": PublicTable(
        "delivery of a batch; `stage` is planned, landed, accepted, dismissed, retracted, expired or replaced, "
        "`headers` lists the headers that its files had, and `parts` has a key for each file",
        "table_name batch_id delivery source_name snapshot_date stage run_id landed_at total_rows status code "
        "dismissed_reason headers parts",
    ),
    "cursors": PublicTable("incremental entity", "table_name cursor_value"),
    "ingested_files": PublicTable(
        "file that an incremental entity has landed", "table_name path batch_id size modified digest"
    ),
    "tables": PublicTable(
        "Delta table that Goldseam writes; `changed_at` is when its rows last changed",
        "name table_id version changed_at row_count",
    ),
    "locks": PublicTable("load's or model's lock", _LOCK),
    "lock_history": PublicTable("time that a lock was held", f"holding_id {_LOCK}"),
    "incidents": PublicTable(
        "incident; it is open while `resolved_at` is null",
        "incident_id code subject tasks tables impact role owner urgent critical message next_command run_id "
        "first_run_id opened_at announced_at acknowledged_at acknowledged_by escalated_at escalated_to resolved_at "
        "resolved_by",
    ),
    "notifications": PublicTable(
        "message to one channel, sent or not",
        "notification_id incident_id run_id event code owner channel fallback_for status queued_at sent_at attempts "
        "last_error next_attempt_at",
    ),
    "silences": PublicTable("silence, expired ones too", "silence_id target reason created_by created_at expires_at"),
    "volume_anomalies": PublicTable(
        "row count that lay outside its predicted range",
        "table_name day batch_id source_name row_count low expected high direction detected_at run_id",
    ),
    "erasures": PublicTable(
        "erasure; `finished_at` is null until it has succeeded, and `rows_by_table` holds its counts as JSON",
        "erasure_id subject value_count reason erased_by erased_at finished_at erased_rows rows_by_table",
    ),
    "deployments": PublicTable(
        "deployment or rollback", "deployment_id action config_hash git_commit dirty deployed_by deployed_at"
    ),
    "endorsements": PublicTable(
        "endorsement; it stands while `ended_at` is null",
        "endorsement_id table_name level endorsed_by endorsed_at ended_at ended_by ended_reason",
    ),
}
