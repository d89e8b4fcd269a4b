"""Seeded daily row counts of feeds that take holidays in different ways."""

import random
from datetime import date, timedelta

DAY = timedelta(days=1)
FIRST = date(2022, 2, 1)


def shop(holidays, day):
    """Doubles on holidays, is busy on their eves and at weekends, and is shut at Christmas."""
    if (day.month, day.day) == (12, 25):
        return 0
    return (1.3 if day.weekday() >= 5 else 1) * (2 if holidays.name(day) else 1.4 if holidays.name(day + DAY) else 1)


def office(holidays, day):
    """Is empty on holidays and at weekends, and catches up on the day after a holiday."""
    return 0 if holidays.name(day) or day.weekday() >= 5 else 1.5 if holidays.name(day - DAY) else 1


def helpdesk(holidays, day):
    """Has a trickle on holidays and at weekends alike."""
    return 0.004 if holidays.name(day) or day.weekday() >= 5 else 1


def factory(holidays, day):
    """Runs one shift of three on holidays and at weekends, and two on the days between them."""
    is_bridge = (day.weekday() == 4 and holidays.name(day - DAY)) or (day.weekday() == 0 and holidays.name(day + DAY))
    return 0.33 if holidays.name(day) or day.weekday() >= 5 else 0.66 if is_bridge else 1


def sensor(holidays, day):
    """Takes no notice of holidays."""
    return 1


def daily_counts(feed, holidays, *, years=4, seed=1, noise=0.04):
    """Counts around 2,000 that grow by a fifth each year."""
    chance, counts = random.Random(seed), []
    for number in range(365 * years):
        day = FIRST + number * DAY
        mean = 2000 * 1.2 ** (number / 365) * feed(holidays, day) * chance.lognormvariate(0, noise)
        counts.append((day, max(round(chance.gauss(mean, mean**0.5)), 0)))
    return counts
