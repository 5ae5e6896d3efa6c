"""Pictures, reports, terminal tables and playback."""
