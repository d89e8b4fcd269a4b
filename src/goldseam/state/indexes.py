"""Indexes that name a dialect. Declaring one imports that dialect, which only making the schema should pay for."""

from sqlalchemy import Index

from goldseam.state.locks import BY_ANOTHER, lock_history

Index(None, lock_history.c.released_at, sqlite_where=BY_ANOTHER, postgresql_where=BY_ANOTHER)
