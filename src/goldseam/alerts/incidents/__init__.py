"""What failures and findings mean for incidents, and how those move with time."""
