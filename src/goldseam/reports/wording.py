"""Wording that the command line and the console share. It imports nothing, so that `--help` stays quick."""


def is_incident(target: str) -> bool:
    """Tells whether a silence's target is an incident's id."""
    return target.isdecimal()


def silence_subject(target: str) -> str:
    return f"Incident {target}" if is_incident(target) else target


def is_run(holder: str) -> bool:
    """Tells whether a lock's holder is a run, whose id starts with its date. Other work starts with its purpose."""
    return holder[:1].isdecimal()
