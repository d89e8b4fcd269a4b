"""Arrow and Python values in the types that bronze holds, with no digit lost."""
