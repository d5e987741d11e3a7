"""What every layer shares: tables, arrays, calendar, settings and messages."""
