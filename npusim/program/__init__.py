"""What a run leaves behind for the analyses: plans, footprints, records and findings."""
