"""Moving UEs: prediction, and reports that refine the last one. docs/tracking.md explains it."""
