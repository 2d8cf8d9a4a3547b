"""Options, markers and fixtures."""
