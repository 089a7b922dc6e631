"""Long trials of the live link. Each is a command, and has a short version among the tests."""
