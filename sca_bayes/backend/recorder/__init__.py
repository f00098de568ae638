"""Writing a torch function out as a tape, which one kernel plays many times as quickly on small arrays."""
